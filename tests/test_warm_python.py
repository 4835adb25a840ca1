"""A run in a fork of a warm Python sees what it would see in a new process."""

import json
import os
import signal

import pytest
from drivers import H100, need_linux

DESCRIBE = """
    import ctypes, json, os, sys

    def test_describe():
        seen = {
            "path": sys.path,
            "argv": sys.argv,
            "environ": dict(os.environ),
            "plugin": sorted(name for name in sys.modules if name.startswith("pytest_hwgate")),
            "driver": ctypes.CDLL("libcuda.so.1").cuInit(0),
            "parent": os.getppid(),
            "hash": hash("text"),
        }
        with open("seen.json", "w") as file:
            json.dump(seen, file)
"""


@pytest.fixture(autouse=True)
def can_fork():
    need_linux()


def describe(project, **env):
    project.write("test_describe.py", DESCRIBE)
    assert project.run("test_describe.py", **env).code == 0
    return json.loads((project.path / "seen.json").read_text())


def test_fork_is_like_a_new_process_whatever_ran_before(project):
    project.cuda(H100, driver=803)
    for _ in range(2):
        project.gate("cuda", args=["--hw-report"], LEFT_OVER="1")
    forked = describe(project, PYTHONPATH="site")
    project.needs_a_new_process = True
    new = describe(project, PYTHONPATH="site")
    assert forked.pop("parent") != os.getpid() == new.pop("parent")
    del forked["hash"], new["hash"]
    assert forked == new
    assert forked["driver"] == 803


def test_runs_in_a_row_have_different_hash_seeds(project):
    project.cuda(H100)
    project.env.pop("PYTHONHASHSEED", None)
    assert describe(project)["hash"] != describe(project)["hash"]


def test_death_by_a_signal_is_told_and_the_next_runs_work(project):
    project.suite("import os\ndef test_dies(): os.kill(os.getpid(), 9)\ndef test_lives(): pass")
    assert project.run().code == -signal.SIGKILL
    assert [project.run("-k", "lives").code for _ in range(2)] == [0, 0]
