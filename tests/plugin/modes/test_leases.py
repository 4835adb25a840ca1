"""`hw_exclusive`, within a run and between runs."""

import contextlib
import itertools
import os
import subprocess
import sys
import time

import pytest
from drivers import H100, T4, need_linux
from other_plugins import need_working_forked
from waiting import wait_until
from worker_notes import LOGGING, notes


@pytest.fixture(autouse=True)
def own_temporary_folder(project):
    (project.path / ".tmp").mkdir()
    project.env["TMPDIR"] = str(project.path / ".tmp")


LEASED = f"""{LOGGING}
    def work(hardware, count, exclusive):
        start = time.time()
        time.sleep(0.03)
        cards = [device.identity for device in hardware.devices("cuda")[:count]]
        note(cards=cards, start=start, end=time.time(), exclusive=exclusive)

    @pytest.mark.parametrize("n, count, exclusive", [
        pytest.param(n, count, exclusive, marks=[
            pytest.mark.requires_cuda(count=count), *[pytest.mark.hw_exclusive] * exclusive
        ])
        for n in range(15) for count, exclusive in [(1, True), (1, False), (2, True), (1, False)]
    ])
    def test_x(hardware, n, count, exclusive): work(hardware, count, exclusive)
"""


def overlapping(project):
    pairs = itertools.combinations(notes(project), 2)
    return [(a, b) for a, b in pairs if a["start"] < b["end"] and b["start"] < a["end"]]


def clashes(project):
    return [
        (a, b)
        for a, b in overlapping(project)
        if set(a["cards"]) & set(b["cards"]) and (a["exclusive"] or b["exclusive"])
    ]


def test_exclusive_tests_never_share_a_device(project):
    project.cuda(H100 * 4)
    project.suite(LEASED)
    assert len(project.run("-n8", "--hw-spread").named("passed")) == 60
    assert clashes(project) == []


@pytest.mark.parametrize(("cards", "mark"), [(1, "requires_cuda"), (2, "hw_exclusive")])
def test_shared_tests_on_one_card_and_exclusive_ones_on_two_run_side_by_side(project, cards, mark):
    project.cuda(H100 * cards)
    project.suite(f"""
        import os, pathlib, time

        @pytest.mark.{mark}
        def test_meets_the_other():
            n = int(os.environ["PYTEST_XDIST_WORKER"][2])
            pathlib.Path(f"here{{n}}").touch()
            deadline = time.monotonic() + 90
            while not pathlib.Path(f"here{{1 - n}}").exists():
                assert time.monotonic() < deadline
                time.sleep(0.01)

        @pytest.mark.hw_exclusive
        @pytest.mark.requires_rocm
        def test_turns_leases_on(): pass
    """)
    assert "2 passed, 2 skipped" in project.run("-n2", "--dist=each", "--hw-spread").text


def test_leases_keep_two_runs_apart_whatever_their_masks_call_the_card(project):
    project.cuda(H100 * 2)
    project.suite(LEASED)
    with project.start("-n1", "-p", "no:cacheprovider") as other:
        assert project.run("-n1", CUDA_VISIBLE_DEVICES="1,0").code == 0
    assert (other.returncode, len(notes(project)), clashes(project)) == (0, 120, [])


def test_killed_holder_frees_its_lease(project):
    project.cuda(H100)
    project.suite("""
        import os

        @pytest.mark.hw_exclusive
        @pytest.mark.parametrize("n", range(6))
        def test_x(n):
            if n == 0: os.kill(os.getpid(), 9)
    """)
    assert "1 failed, 5 passed" in project.run("-n2").text


PROBES = """
    def card(identity, type="gpu"):
        return [{"type": type, "name": "Card", "identity": identity}]

    def a(): return card("1")
    def a_too(): return card("1")
    def b(): return card("2")
    def pair(): return a() + b()
    def unknown(): return card(None)
    def software(): return card(None, "cpu")
"""
CONFTEST = """
    import pytest
    from pytest_hwgate.plugin.modes import card_locks

    card_locks._PATIENCE = 0.05

    @pytest.hookimpl(optionalhook=True)
    def pytest_hwgate_register(registry):
        for name in ("a", "a_too", "b", "pair", "unknown", "software"):
            registry.add_kind(name, f"cards.py:{name}", accelerator=name == "b")
"""
HOLDER = """
    import os, time

    {}
    def test_holder():
        open("holding", "w").close()
        while not os.path.exists("go"):
            time.sleep(0.02)
"""
SECOND = """
    {}
    def test_second():
        open("entered", "w").close()
"""
TURNS_LEASES_ON = """
    @pytest.mark.hw_exclusive
    @pytest.mark.requires_a(count=2)
    def test_other(): pass
"""


def marks(text):
    """From "a!", which is exclusive on the kind a."""
    names = [f"requires_{text.rstrip('!')}"] * (text != "!") + ["hw_exclusive"] * ("!" in text)
    return "\n    ".join(f"@pytest.mark.{name}" for name in names)


@pytest.fixture
def cards(project):
    project.write("cards.py", PROBES)
    project.write("conftest.py", CONFTEST)
    return project


@contextlib.contextmanager
def running(project, *args):
    """Gives a function that reads what the run has printed. Afterwards the holder may end."""
    log = project.path / f"{args[0]}.log"
    with log.open("w") as file:
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *args]
        process = subprocess.Popen(
            command, cwd=project.path, env=project.env, stdout=file, stderr=file
        )
    try:
        yield log.read_text
    finally:
        (project.path / "go").touch()
        try:
            process.wait(100)
        finally:
            process.kill()
            print(log.read_text())
    assert process.returncode == 0


def second_waits(project, *args, linger=0):
    """Runs test_second.py while test_holder.py is in its test, in another run."""
    entered = project.path / "entered"
    with running(project, "test_holder.py", "-p", "no:xdist"):
        wait_until((project.path / "holding").exists, seconds=100)
        with running(project, "test_second.py", *args) as output:
            wait_until(lambda: entered.exists() or "is waiting for" in output(), seconds=100)
            time.sleep(linger)
            waited = not entered.exists()
    assert entered.exists()
    return waited


@pytest.mark.parametrize(
    ("holder", "second", "waits"),
    [
        ("a!", "a!", True),
        ("a!", "a_too!", True),
        ("a!", "b!", False),
        ("a", "a!", True),
        ("a!", "unknown", True),
        ("a", "unknown!", True),
        ("unknown", "a!", True),
        ("unknown!", "a", True),
        ("unknown!", "unknown!", True),
        ("unknown", "a", False),
        ("a", "unknown", False),
        ("unknown", "unknown", False),
        ("software!", "software!", True),
        ("software!", "unknown!", False),
        ("!", "b", True),
        ("!", "a!", False),
    ],
)
def test_two_runs_without_xdist(cards, holder, second, waits):
    cards.suite(HOLDER.format(marks(holder)) + TURNS_LEASES_ON, "test_holder.py")
    cards.suite(SECOND.format(marks(second)) + TURNS_LEASES_ON, "test_second.py")
    assert second_waits(cards, "-p", "no:xdist") is waits


@pytest.mark.parametrize("fixture", ["", "target", "session_target"])
@pytest.mark.parametrize(
    ("gate", "waits"),
    [
        ("pair", False),
        ("pair(count=2)", True),
        # Only set-up can tell which of the two holds.
        ("pair & module('not_installed') | pair(count=2) & module('json')", True),
    ],
    ids=["one card", "two cards", "two cards at set-up"],
)
def test_multi_gpu_test_locks_its_other_cards(cards, gate, waits, fixture):
    holder = HOLDER.format(marks(f"hw({gate!r})!")).replace("holder()", f"holder({fixture})")
    cards.suite(holder, "test_holder.py")
    cards.suite(SECOND.format(marks("b!")), "test_second.py")
    cards.ini("hwgate_targets = pair, b")
    assert second_waits(cards) is waits


def test_card_that_the_module_requires_is_locked_too(cards):
    cards.suite('\n    hw.require("b")' + HOLDER.format(marks("a!")), "test_holder.py")
    cards.suite(SECOND.format(marks("b!")), "test_second.py")
    assert second_waits(cards)


@pytest.mark.parametrize(("holder", "second"), [("vulkan!", "webgpu!"), ("opencl!", "cuda!")])
def test_one_device_through_two_built_in_runtimes(cards, holder, second):
    if holder == "vulkan!":
        cards.lavapipe()
    else:
        cards.cuda(H100)
        cards.opencl_standin()
    cards.suite(HOLDER.format(marks(holder)), "test_holder.py")
    cards.suite(SECOND.format(marks(second)), "test_second.py")
    assert second_waits(cards)


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_long_wait_says_what_for_and_counts_towards_no_timeout(cards, workers):
    cards.env["PYTEST_ADDOPTS"] = "-p no:randomly"
    cards.suite(HOLDER.format(marks("a!")), "test_holder.py")
    cards.suite(SECOND.format(marks("a!")), "test_second.py")
    assert second_waits(cards, workers, "--timeout=5", linger=5.5)
    said = (cards.path / "test_second.py.log").read_text()
    assert "test_second.py::test_second is waiting for a:0 (Card), which other tests" in said


LATE_MARKS = {
    "tryfirst": """
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(item):
        if item.name == "test_second": item.add_marker("hw_exclusive")
    """,
    "plain": """
    def pytest_runtest_setup(item):
        if item.name == "test_second": item.add_marker("hw_exclusive")
    """,
    "fixture": """
    @pytest.fixture(autouse=True)
    def alone(request):
        if request.node.name == "test_second": request.applymarker("hw_exclusive")
    """,
    "fixture, beside an xfail": """
    def pytest_itemcollected(item):
        item.add_marker(pytest.mark.xfail_hw("cpu", strict=False))

    @pytest.fixture(autouse=True)
    def alone(request):
        if request.node.name == "test_second": request.applymarker("hw_exclusive")
    """,
}


@pytest.mark.parametrize(
    ("how", "args"),
    [
        *((how, "-n0") for how in LATE_MARKS),
        ("tryfirst", "-n1"),
        ("tryfirst", "-n0 --forked"),
        ("tryfirst", "-n1 --forked"),
    ],
)
def test_mark_that_comes_at_set_up_holds_too(cards, how, args):
    if "--forked" in args:
        need_linux()
        need_working_forked(cards)
    cards.write("conftest.py", CONFTEST + LATE_MARKS[how])
    cards.suite(HOLDER.format(marks("a")) + TURNS_LEASES_ON, "test_holder.py")
    cards.suite(SECOND.format(marks("a")), "test_second.py")
    assert second_waits(cards, *args.split())


def test_mark_that_comes_at_set_up_waits_for_another_workers_shared_test(cards):
    cards.write("conftest.py", CONFTEST + LATE_MARKS["tryfirst"])
    cards.suite(HOLDER.format(marks("a")), "test_holder.py")
    first = """
    import os, time

    def test_first():
        while not os.path.exists("holding"):
            time.sleep(0.02)
    """
    cards.suite(first + SECOND.format(marks("a")), "test_second.py")
    entered = cards.path / "entered"
    with running(cards, "-n2", "--dist=loadfile") as output:
        wait_until(lambda: entered.exists() or "is waiting for" in output(), seconds=100)
        assert not entered.exists()


@pytest.mark.parametrize(("outer", "inner"), [("a!", "a!"), ("a", "a!"), ("a!", "a")])
def test_nested_pytest_runs_under_its_tests_lease(cards, outer, inner):
    cards.suite(SECOND.format(marks(inner)) + TURNS_LEASES_ON, "inner.py")
    cards.suite(f"""
    import subprocess, sys

    {marks(outer)}
    def test_outer():
        subprocess.run([sys.executable, "-m", "pytest", "-n1", "inner.py"], check=True, timeout=60)
    {TURNS_LEASES_ON}""")
    assert cards.run("-n1").outcomes["test_outer"] == "passed"
    assert len([n for n in os.listdir(cards.path / ".tmp") if "hwgate-leases" in n]) == 1


def test_forked_test_whose_device_changes_at_set_up(project):
    need_linux()
    need_working_forked(project)
    project.cuda(T4, H100)
    project.suite("""
        @pytest.mark.requires_cuda(">=9")
        def test_worker_has_locked_that_card_before(target): pass

        @pytest.mark.hw_exclusive
        @pytest.mark.requires_hw("cuda('>=9') | cuda & module('not_installed')")
        def test_x(target): assert target.index == 1
    """)
    assert "2 passed" in project.run("-n1", "--forked").text


def test_filelock_is_loaded_only_for_a_lease(project):
    project.write("conftest.py", "import sys\nsys.modules['filelock'] = None")
    project.suite("""
        def test_shared(target): pass

        @pytest.mark.hw_exclusive
        def test_no_gpu_to_lock(): pass
    """)
    assert "2 passed" in project.run("-n1", "--hw-targets=cpu").text


def test_lease_that_cannot_be_taken_is_an_error(cards):
    user = f"-{os.getuid()}" if hasattr(os, "getuid") else ""
    cards.write(f".tmp/pytest-hwgate-leases{user}", "")
    cards.suite(SECOND.format(marks("a!")))
    run = cards.run()
    assert run.outcomes == {"test_second": "error"}
    assert "cannot take a device lease" in run.text


@pytest.mark.parametrize(
    "names", [("RANK", "WORLD_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")]
)
def test_ranks_of_one_launch_share_the_lock(project, names):
    project.cuda(H100)
    project.suite(f"""
        import os, pathlib, time

        @pytest.mark.hw_exclusive
        @pytest.mark.requires_cuda
        def test_barrier():
            pathlib.Path("here" + os.environ[{names[0]!r}]).touch()
            deadline = time.monotonic() + 20
            while len(list(pathlib.Path().glob("here?"))) < 2:
                assert time.monotonic() < deadline
                time.sleep(0.01)
    """)
    ranks = []
    for rank in "01":
        project.env |= dict(zip(names, (rank, "2"), strict=True))
        ranks.append(project.start())
    assert [rank.wait(60) for rank in ranks] == [0, 0]
