"""`-n auto` under --hw-spread, and hwgate_worker_memory."""

import re

import pytest
from amd import RYZEN
from drivers import GIB, H100, T4, gpu
from linux_host import container
from worker_notes import LOGGING, notes

MANY_CORES = """
    import os, pytest
    from pytest_hwgate.probes import container

    container.usable_cores = lambda: int(os.environ.get("CORES", 64))
"""
STOP = """
    def pytest_configure(config):
        pytest.exit(f"workers: {len(config.option.tx)}", 0)
"""
SMALL, LARGE = gpu("8.9", memory=8 * GIB), gpu("8.9", memory=24 * GIB)
EXCLUSIVE = gpu("8.9", "Card in exclusive mode", 24 * GIB)


def count(project, *args, conftest=MANY_CORES, **env):
    project.write("conftest.py", conftest + STOP)
    return int(re.search(r"workers: (\d+)", project.run("-n", "auto", *args, **env).text)[1])


@pytest.mark.parametrize(
    ("cards", "args", "env", "expected"),
    [
        (H100 * 5, [], {}, 5),
        (H100 * 5, [], {"CUDA_VISIBLE_DEVICES": "4,1,2"}, 3),
        (H100 * 5, [], {"CORES": "3"}, 3),
        (H100 * 5, ["--maxprocesses=3"], {}, 3),
        (H100 * 5, [], {"PYTEST_XDIST_AUTO_NUM_WORKERS": "9"}, 9),
        (H100 + T4, ["--hw-worker-memory=8GiB"], {}, 9 + 1),
        (LARGE + SMALL, [], {"HWGATE_WORKER_MEMORY": " 8 gib "}, 3 + 1),
        (LARGE + SMALL * 2, ["-o", "hwgate_worker_memory=12GiB"], {}, 2 + 1 + 1),
        (H100 * 2, ["--hw-worker-memory=1GiB"], {"CORES": "11"}, 11),
        (LARGE + EXCLUSIVE, ["--hw-worker-memory=8GiB"], {}, 3 + 1),
        (gpu("8.7", "Orin") + LARGE, ["--hw-worker-memory=8GiB"], {}, 3),
        (gpu("8.7", "Orin"), ["--hw-worker-memory=4GiB"], {}, 4),
    ],
    ids=[
        *("cards", "mask", "cores", "maxprocesses", "xdists-variable", "option", "variable"),
        *("ini", "memory-and-cores", "exclusive-process", "integrated", "only-integrated"),
    ],
)
def test_count(project, cards, args, env, expected):
    project.cuda(cards)
    assert count(project, "--hw-spread", *args, **env) == expected


def test_integrated_gpu_of_another_kind_gets_no_worker(project):
    project.cuda(LARGE)
    project.rocm(RYZEN._replace(memory=64 * GIB))
    assert count(project, "--hw-spread", "--hw-worker-memory=8GiB") == 3


def test_containers_quota_caps_the_count(project):
    project.cuda(H100 * 4)
    container(project, 2, {"cpu.max": "100000 100000"})
    assert count(project, "--hw-spread", conftest="\n    import pytest\n") == 1


@pytest.mark.parametrize(
    "args",
    [
        ["--hw-worker-memory=1GiB"],
        ["--hw-spread", "--hw-targets=cpu"],
        ["--hw-spread", "--hw-as=h100"],
        ["--hw-spread", "-n", "logical"],
    ],
    ids=" ".join,
)
def test_xdists_own_count_stands_and_no_driver_starts(project, args):
    project.cuda(H100 * 13)
    own = count(project, "-p", "no:hwgate", *args[1:] * ("logical" in args))
    assert (count(project, *args), project.calls()) == (own, [])


def test_xdists_own_count_stands_with_no_gpu(project):
    assert count(project, "--hw-spread") == count(project, "-p", "no:hwgate")


def test_suite_without_spread_loads_nothing_more(project):
    check = """
    import pytest, sys

    @pytest.hookimpl(tryfirst=True, specname="pytest_configure")
    def pytest_configure_first():
        assert "pytest_hwgate.testbed" not in sys.modules
    """
    assert count(project, conftest=check)


@pytest.mark.parametrize(
    ("how", "body", "expected"),
    [
        ("", "return 9", 9),
        ("trylast=True", "return 9", 9),
        ("", "return None", 5),
        ("wrapper=True", "return (yield) * 2", 10),
    ],
)
@pytest.mark.parametrize("place", ["conftest", "plugin"])
def test_projects_own_hook_wins(project, place, how, body, expected):
    project.cuda(H100 * 5)
    hook = f"""
    import pytest

    @pytest.hookimpl({how})
    def pytest_xdist_auto_num_workers(): {body}
    """
    project.write("own.py", hook * (place == "plugin"))
    conftest = MANY_CORES + hook * (place == "conftest")
    assert count(project, "--hw-spread", "-p", "own", conftest=conftest) == expected


@pytest.mark.parametrize("size", ["8", "0", "lots", "-1GiB"])
def test_bad_size(project, size):
    for args in ([], ["-n", "auto", "--hw-spread"]):
        project.run(f"--hw-worker-memory={size}", *args).refused("--hw-worker-memory", "GiB")


@pytest.mark.parametrize(
    ("cards", "args", "firsts"),
    [
        (SMALL + LARGE, ["-n", "auto", "--hw-worker-memory=8GiB"], "0111"),
        (EXCLUSIVE + LARGE, ["-n3"], "011"),
        (EXCLUSIVE * 2, ["-n3"], "010"),
    ],
    ids=["by-memory", "exclusive-process", "no-other-card"],
)
def test_workers_go_where_there_is_room_after_one_probe(project, cards, args, firsts):
    project.cuda(cards)
    project.write("conftest.py", MANY_CORES)
    project.suite(f"""{LOGGING}
    def test_x(hardware): note(first=hardware.devices("cuda")[0].identity[1])
    """)
    assert project.run("--hw-spread", "--dist=each", *args).code == 0
    assert "".join(n["first"] for n in sorted(notes(project), key=lambda n: n["worker"])) == firsts
    assert len(project.calls()) == 1


ONE_PROCESS_EACH = """
    def one_each(masks, turn, taken):
        from pytest_hwgate.errors import InputError

        if turn >= len(masks):
            raise InputError("a chip serves one process")
        return {"CHIP": masks[turn][1]}

    def pytest_hwgate_register(registry):
        registry.add_kind("chip", "chips.py:find", spread=one_each)
"""


def test_kind_whose_device_serves_one_process(project):
    chips = [{"total_memory": 64 * GIB, "mask": ["CHIP", n]} for n in "012"]
    project.write("chips.py", f"def find(): return {chips}")
    conftest = MANY_CORES + ONE_PROCESS_EACH
    assert count(project, "--hw-spread", "--hw-worker-memory=1GiB", conftest=conftest) == 3
    project.write("conftest.py", conftest)
    project.run("-n4", "--hw-spread").refused("a chip serves one process")
