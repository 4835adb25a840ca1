"""A record outlasts the process that writes it, and the other ranks of its launch."""

import pytest
from drivers import H100, need_linux
from records import entries, nowhere, outcomes

pytestmark = pytest.mark.usefixtures("new_processes")

ENDINGS = {
    "segfault": ("ctypes.string_at(0)", []),
    "SIGTERM": ("os.kill(os.getpid(), 15)", []),
    "timeout": ("time.sleep(60)", ["--timeout=1", "--timeout-method=thread"]),
    "controller": ("os.kill(os.getppid(), 9); os._exit(0)", ["-n1"]),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_killed_run_leaves_the_machine_the_finished_tests_and_the_running_one(project, ending):
    need_linux()
    body, args = ENDINGS[ending]
    project.enable("timeout")
    project.cuda(H100)
    project.suite(f"""
        import ctypes, os, time
        pytestmark = pytest.mark.requires_cuda

        def test_1(): pass
        def test_2():
            while "running" not in open("record.json").read().rpartition("passed")[2]:
                time.sleep(0.01)
            {body}
        def test_3(): pass
    """)
    project.run("--hw-json=record.json", *args)
    assert outcomes(project) == {"test_1": "passed", "test_2": "running", "test_3": "not_run"}
    assert project.record()["complete"] is False
    run = project.hwgate("merge", "record.json", "--allow=*")
    assert run.code == 1
    assert "its run was killed during test_suite.py::test_2" in run.text
    assert "NVIDIA H100" in run.text
    assert nowhere(project, "record") == {"test_2", "test_3"}
    project.suite("pytestmark = pytest.mark.requires_cuda\ndef test_1(): pass\ndef test_2(): pass")
    assert project.run("--hw-covered-by=record.json").outcomes == {"test_2": "passed"}


@pytest.mark.parametrize("conftest", ["import gone", "import os; os._exit(1)"])
def test_yesterdays_record_does_not_outlast_a_run_that_never_began(project, conftest):
    project.gate("cpu", args=["--hw-json=record.json"])
    project.write("conftest.py", conftest)
    project.run("--hw-json=record.json")
    assert project.hwgate("merge", "record.json").code == 1


def test_asking_for_help_leaves_the_record_alone(project):
    project.gate("cpu", args=["--hw-json=record.json"])
    for option in ("--help", "--markers", "--version"):
        project.run(option, HWGATE_JSON="record.json")
    assert outcomes(project) == {"test_0": "passed"}


@pytest.mark.parametrize(
    ("rank", "size"), [("RANK", "WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE")], ids=["torchrun", "mpi"]
)
def test_no_ranks_results_are_lost(project, rank, size):
    project.suite(f"import os\ndef test_x(): assert os.getenv({rank!r}) != '1'")
    for number in "10":
        project.run("--hw-json=h.json", **{rank: number, size: "2"})
    assert [test.result.outcome for test in entries(project, "h.json")] == ["passed", "failed"]
    assert project.run("--hw-covered-by=h.json").outcomes == {"test_x": "passed"}
    assert project.hwgate("merge", "*.json").text.count("cpu: ") == 1
    (project.path / "h.rank1.json").unlink()
    run = project.hwgate("merge", "h.json")
    assert run.code == 1
    assert "h.rank1.json is missing" in run.text
