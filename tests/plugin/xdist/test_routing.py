"""Unlike workers: a T4, an H100 and one with no GPU."""

import random
import re
import socket
import subprocess
import sys
from collections import Counter

import pytest
from drivers import H100, T4
from records import entries

MASKS = ("0", "1", "-1")
WORKERS = [f"--tx=popen//env:CUDA_VISIBLE_DEVICES={mask}" for mask in MASKS]

HEADER = """
    import os

    @pytest.fixture(autouse=True)
    def log_run(request):
        with open(os.environ["STANDIN_LOG"] + ".runs", "a") as file:
            file.write(f"{request.node.nodeid} {os.environ['CUDA_VISIBLE_DEVICES']}\\n")
"""
SUITE = f"""{HEADER}
    pytestmark = pytest.mark.parametrize("n", range(6))

    @pytest.mark.requires_cuda(">=9")
    def test_hopper(n): pass

    @pytest.mark.requires_cuda("<8")
    def test_turing(n): pass

    @pytest.mark.requires_cuda
    def test_any_gpu(n): pass

    @pytest.mark.requires_hw("~cuda")
    def test_no_gpu(n): pass

    def test_anywhere(n): pass

    @pytest.mark.requires_cuda(">=10")
    def test_nowhere(n): pass
"""
ALLOWED = {"hopper": ["1"], "turing": ["0"], "any_gpu": ["0", "1"], "no_gpu": ["-1"]}


@pytest.fixture(autouse=True)
def two_cards(project):
    project.cuda(T4, H100)


def runs(project):
    path = project.path / ".log.runs"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def assert_each_ran_once_where_it_can(project, run):
    assert re.search(r"30 passed, 6 skipped", run.text)
    assert len(runs(project)) == len({nodeid for nodeid, _ in runs(project)}) == 30
    for nodeid, mask in runs(project):
        assert mask in ALLOWED.get(re.search(r"::test_(\w+)", nodeid)[1], MASKS)


@pytest.mark.parametrize("dist", ["load", "loadscope", "loadfile", "loadgroup", "worksteal"])
def test_every_test_that_can_run_runs_once(project, dist):
    project.suite(SUITE)
    run = project.run(f"--dist={dist}", *WORKERS, "--hw-json=record.json", "--hw-report")
    assert_each_ran_once_where_it_can(project, run)
    assert len(project.record()["machines"]) == 3
    assert "on gw2:" in run.text
    assert "6 of 30 gated tests ran on no machine" in project.hwgate("merge", "record.json").text


@pytest.fixture
def socket_workers(project):
    """One execnet socket server for each mask, on 127.0.0.1."""
    serve = """if True:
        import socket, sys
        from execnet.gateway_base import get_execmodel
        from execnet.script import socketserver
        socketserver.execmodel = get_execmodel("main_thread_only")
        socketserver.startserver(socket.socket(fileno=int(sys.argv[1])))
    """
    servers, specs = [], []
    for mask in MASKS:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            specs.append(f"--tx=socket=127.0.0.1:{listener.getsockname()[1]}//chdir={project.path}")
            servers.append(
                subprocess.Popen(
                    [sys.executable, "-c", serve, str(listener.fileno())],
                    env={**project.env, "CUDA_VISIBLE_DEVICES": mask},
                    pass_fds=[listener.fileno()],
                )
            )
    yield specs
    for server in servers:
        server.kill()
        server.wait()


def test_through_socket_servers(project, socket_workers):
    project.suite(SUITE)
    guards = ["--hw-require=cuda('>=9')", "--hw-require=cuda('<8')"]
    assert_each_ran_once_where_it_can(project, project.run("-d", *socket_workers, *guards))


def test_guard_that_no_worker_meets(project, socket_workers):
    project.suite(SUITE)
    run = project.run("-d", *socket_workers, "--hw-require=cuda('>=10')")
    assert (run.code, runs(project)) == (1, [])
    assert all(found in run.text for found in ("Tesla T4", "H100", "cuda is hidden"))


def test_software_differences_are_routed_too(project):
    project.write("site/only_here.py", "")
    workers = ["--tx=popen", f"--tx=popen//env:EXTRA={project.path / 'site'}"]
    project.write("conftest.py", "import os, sys\nsys.path.append(os.environ.get('EXTRA', ''))")
    gates = ["module('only_here')", "~env('EXTRA')"] * 4
    assert project.gate(*gates, args=["-d", *workers])[0] == ["passed"] * 8


def test_broken_worker_is_routed_around_and_named_but_never_turned_into_a_skip(project):
    workers = ["-d", WORKERS[0], "--tx=popen//env:STANDIN_CUDA=803"]
    outcomes, run = project.gate("cuda", "cuda", "cuda('>=9')", args=workers)
    assert outcomes == ["passed", "passed", "error"]
    assert "cuda is broken" in run.text.rpartition("hwgate:")[2]


def test_test_that_one_card_must_not_run_goes_to_another(project):
    project.suite("""
        @pytest.mark.requires_cuda
        @pytest.mark.xfail_hw("cuda('<8')", run=False)
        @pytest.mark.parametrize("n", range(6))
        def test_x(n): pass
    """)
    assert len(project.run("-d", *WORKERS).named("passed")) == 6


@pytest.mark.parametrize("args", [[], ["--hw-deselect"]])
def test_workers_that_collect_different_tests(project, args):
    project.suite("hw.require('cuda(\">=9\")')\ndef test_whole(): pass", name="test_hopper.py")
    project.suite("""
        @pytest.mark.parametrize_targets("cuda", each_device=True)
        def test_each(target): pass

        @pytest.mark.requires_cuda("<8")
        def test_turing(): pass
    """)
    run = project.run("-d", "--tx=popen", *WORKERS[1:], *args, "--hw-json=record.json")
    assert sorted(run.named("passed")) == [
        *("test_each[cuda:0]", "test_each[cuda:1]", "test_turing", "test_whole")
    ]
    assert (run.code, project.hwgate("merge", "record.json").code) == (0, 0)


def test_difference_that_gates_do_not_explain_stops_the_run_with_a_remedy(project):
    project.suite("""
        @pytest.mark.parametrize("arch", [t.arch for t in hw.enabled_targets()])
        def test_x(arch): pass
    """)
    run = project.run("-d", *WORKERS[:2], "--hw-targets=cuda")
    assert run.code == 1
    assert "take `target`" in run.text


@pytest.mark.parametrize(
    ("dist", "together"),
    [("loadfile", r"\w+\.py"), ("loadscope", r"\w+\.py::Test\w"), ("loadgroup", r"::Test\w")],
)
def test_scopes_stay_on_one_worker(project, dist, together):
    classes = "".join(
        f"""
    @pytest.mark.xdist_group("{name}")
    @pytest.mark.parametrize("n", range(20))
    class Test{name}:
        def test_plain(self, n): pass

        @pytest.mark.requires_cuda({arch})
        def test_gated(self, n): pass
"""
        for name, arch in (("A", "'>=9'"), ("B", ""))
    )
    for name in ("test_one.py", "test_two.py"):
        project.suite(HEADER + classes, name=name)
    assert "160 passed" in project.run(f"--dist={dist}", *WORKERS).text
    places = {(re.search(together, nodeid)[0], mask) for nodeid, mask in runs(project)}
    assert set(Counter(scope for scope, _ in places).values()) == {1}


def test_exitfirst_stops_the_run(project):
    project.suite("""
        import time

        @pytest.mark.requires_cuda
        @pytest.mark.parametrize("n", range(400))
        def test_x(n):
            time.sleep(0.02)
            assert n
    """)
    run = project.run("-d", "-x", *WORKERS)
    assert "stopping after 1 failures" in run.text
    assert len(run.outcomes) < 100
    assert not run.named("error")


@pytest.mark.parametrize(
    ("seed", "dist"), list(enumerate(["load", "loadscope", "load", "loadfile"]))
)
def test_after_random_crashes_nothing_is_lost_or_runs_twice(project, seed, dist):
    names = [f"test_{name}[{n}]" for name in (*ALLOWED, "anywhere") for n in range(6)]
    doomed = random.Random(seed).sample(names, 6)
    project.suite(f"""{SUITE}
    @pytest.fixture(autouse=True)
    def crash(request, log_run):
        if request.node.name in {doomed}: os._exit(1)
    """)
    run = project.run(f"--dist={dist}", *WORKERS)
    assert "6 failed, 24 passed, 6 skipped" in run.text
    assert sorted(run.named("failed")) == sorted(doomed)
    assert sorted(nodeid.partition("::")[2] for nodeid, _ in runs(project)) == sorted(names)


DYING = SUITE.replace(
    "def test_hopper(n): pass", "def test_hopper(n): open('dead', 'w'); os._exit(1)"
)


def assert_its_tests_error(run):
    assert run.named("failed") == ["test_hopper[0]"]
    assert run.named("error") == [f"test_hopper[{n}]" for n in range(1, 6)]
    assert (len(run.named("passed")), len(run.named("skipped")), run.code) == (24, 6, 1)
    assert "no worker that can run it is left" in run.text


def test_only_capable_worker_may_not_be_restarted(project):
    project.suite(DYING)
    assert_its_tests_error(project.run("-d", *WORKERS, "--max-worker-restart=0"))


def test_only_capable_worker_comes_back_without_its_card(project):
    project.suite(DYING)
    project.write(
        "conftest.py",
        """
        import os
        if os.path.exists("dead"):
            os.environ["CUDA_VISIBLE_DEVICES"] = "0"
        """,
    )
    assert_its_tests_error(project.run("-d", *WORKERS))


def test_only_capable_workers_host_is_gone(project, socket_workers):
    project.suite(DYING)
    assert_its_tests_error(project.run("-d", *socket_workers))


def test_crashed_test_is_run_again_by_rerunfailures(project):
    project.env["PYTEST_ADDOPTS"] = "-p no:randomly"
    project.suite("""
        import os, time

        @pytest.mark.requires_cuda(">=9")
        def test_flaky():
            if not os.path.exists("crashed"):
                open("crashed", "w").close()
                time.sleep(1)  # rerunfailures does not wait for its controller to learn of us.
                os._exit(1)
    """)
    assert "1 passed, 1 rerun" in project.run("-d", *WORKERS, "--reruns=1").text


def test_module_that_errors_on_a_broken_worker_still_runs_on_another(project):
    project.suite("hw.require('cuda')\ndef test_x(): pass")
    run = project.run("-d", WORKERS[0], "--tx=popen//env:STANDIN_CUDA=802")
    assert (run.named("passed"), run.code) == (["test_x"], 1)


def test_dist_each_records_every_workers_outcome(project):
    project.gate("cuda('>=9')", args=["--dist=each", *WORKERS, "--hw-json=record.json"])
    outcomes = sorted(test.result.outcome for test in entries(project))
    assert outcomes == ["passed", "skipped", "skipped"]
