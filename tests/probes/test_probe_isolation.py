"""Detection never harms the session, and happens once."""

import signal
from pathlib import Path

import pytest
from drivers import H100, T4
from waiting import wait_until

pytestmark = pytest.mark.usefixtures("new_processes")


def is_alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_one_probe_serves_the_session(project):
    project.cuda(H100)
    project.suite("""
        hw.require(hw.cuda())

        @pytest.mark.requires_cuda_compute_version(9)
        def test_marker(hardware):
            assert hardware.devices("cuda") and hw.meets("cuda")

        @pytest.mark.requires_cuda
        def test_target(target): pass
    """)
    project.write("conftest.py", "import pytest_hwgate as hw\nassert hw.meets('cuda')")
    assert project.run("--hw-report").code == 0
    assert len(project.calls()) == 1


def test_only_the_runtimes_in_use_are_probed(project):
    project.cuda(H100)
    assert project.gate("requires_module('json')", "host(os='linux')")[0] == ["passed"] * 2
    assert project.gate("requires_cuda", args=["--hw-targets=cpu", "--hw-report"])[0] == ["skipped"]
    project.gate("requires_cuda", args=["--collect-only"])
    assert project.calls() == []


def test_no_driver_is_mapped_and_a_forked_child_runs_a_kernel(project):
    project.cuda(H100)
    project.pocl()
    project.suite("""
        import os, signal, threading

        @pytest.mark.requires_cuda
        @pytest.mark.requires_opencl
        def test_fork(hardware):
            with open("/proc/self/maps") as file:
                maps = file.read()
            assert not [n for n in ("libcuda", "libnvidia-ml", "libpocl", "libOpenCL") if n in maps]
            assert threading.active_count() == 1
            if os.fork() == 0:
                signal.alarm(60)
                import numpy as np, pyopencl as cl, pyopencl.array
                device = hardware.devices("opencl")[0].opencl_device()
                array = cl.array.to_device(cl.CommandQueue(cl.Context([device])), np.arange(4))
                os._exit(int((array * 2).get().sum()))
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 12
    """)
    assert project.run().outcomes == {"test_fork": "passed"}


def test_hung_driver_times_out_and_others_are_still_detected(project):
    project.cuda(H100, driver="hang")
    project.pocl()
    outcomes, run = project.gate("requires_cuda", "requires_opencl", args=["--hw-timeout=3"])
    assert outcomes == ["error", "passed"]
    assert "timed out after 3 s" in run.text
    assert not is_alive(project.calls()[0])


def test_deadline_holds_while_collection_is_busy(project):
    project.cuda(H100, driver="hang")
    project.write("test_z.py", "import time\ntime.sleep(2)")
    outcomes, run = project.gate("requires_cuda", args=["--hw-timeout=0.5"])
    assert outcomes == ["error"]
    assert "timed out after 0.5 s" in run.text


def test_slow_collection_does_not_use_up_a_finished_probes_time(project):
    project.cuda(H100)
    project.write("test_z.py", "import time\ntime.sleep(2.5)")
    assert project.gate("requires_cuda", args=["--hw-timeout=2"])[0] == ["passed"]


@pytest.mark.parametrize("selection", [["-k", "test_1"], ["-m", "not gpu"]])
def test_deselected_tests_do_not_wait_for_a_probe(project, selection):
    project.cuda(H100, driver="hang")
    outcomes, run = project.gate("requires_cuda", "cpu", args=["--hw-timeout=9999", *selection])
    assert (outcomes, run.code) == ([None, "passed"], 0)
    assert not any(map(is_alive, project.calls()))


@pytest.mark.parametrize("workers", [[], ["-n2"]])
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_stopping_pytest_during_a_probe_leaves_no_child(project, stop, workers):
    project.cuda(H100, driver="hang")
    project.suite("@pytest.mark.requires_cuda\ndef test_x(): pass")
    with project.start("--hw-timeout=90", *workers) as process:
        wait_until(project.calls, seconds=20)
        assert is_alive(project.calls()[0])
        process.send_signal(signal.Signals[stop])
        process.wait(45)
    wait_until(lambda: not is_alive(project.calls()[0]), seconds=20)


def test_driver_output_stays_out_of_the_session(project):
    project.cuda(H100, driver="print", nvml="print")
    outcomes, run = project.gate("requires_cuda", args=["-s"])
    assert outcomes == ["passed"]
    assert "stand-in" not in run.text


def test_mask_from_pytest_configure_counts(project):
    project.cuda(T4, H100)
    project.write(
        "conftest.py",
        "import os\ndef pytest_configure(): os.environ['CUDA_VISIBLE_DEVICES'] = '1'",
    )
    assert project.gate("cuda('>=9')", args=["--hw-report"])[0] == ["passed"]


def test_early_probe_is_redone_when_collection_changes_the_mask(project):
    project.cuda(T4, H100)
    project.write("z/conftest.py", "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'")
    project.write("z/test_z.py", "")
    assert project.gate("cuda('>=9')")[0] == ["passed"]


def test_mask_from_monkeypatch_does_not_count(project):
    project.cuda(T4)
    project.suite("""
        def test_first_to_ask(monkeypatch):
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
            assert hw.meets("cuda")
    """)
    assert project.run().code == 0


def test_detect_outside_pytest(project):
    project.cuda(T4, H100)
    code = """if True:
        import sys, pytest_hwgate as hw
        print(hw.detect().devices("CUDA"), hw.meets(hw.cuda(count=2)), "pytest" in sys.modules)
    """
    assert project.python("-c", code).text == (
        "[<Target cuda:0 Tesla T4 (7.5)>, <Target cuda:1 NVIDIA H100 80GB HBM3 (9.0)>] True False\n"
    )


def test_test_folder_does_not_shadow_the_probes_standard_library(project):
    project.pocl()
    project.write("tests/random/__init__.py", "")
    project.suite("@pytest.mark.requires_opencl\ndef test_x(): pass", name="tests/test_x.py")
    assert project.run().outcomes == {"test_x": "passed"}


def test_asking_from_threads(project):
    project.cuda(T4, driver="slow")
    project.suite("""
        from concurrent.futures import ThreadPoolExecutor

        def answers():
            with ThreadPoolExecutor(4) as pool:
                return set(pool.map(hw.meets, [hw.cuda] * 5000))

        def test_first_to_ask(): assert answers() == {True}
    """)
    assert project.run().code == 0
    with open(project.path / "test_suite.py", "a") as suite:
        suite.write("def test_case(target): assert answers() == {target.kind == 'cuda'}")
    assert project.run("-k", "case").code == 0


@pytest.mark.parametrize(
    "change", ["os.environ['LD_LIBRARY_PATH'] = '/opt/mylib'", "del os.environ['LD_LIBRARY_PATH']"]
)
def test_library_path_that_a_conftest_replaces_still_serves_pytests_process(project, change):
    project.cuda(H100)
    project.write("conftest.py", f"import os\n{change}")
    project.suite("""
        import ctypes

        @pytest.mark.requires_cuda
        def test_x(): assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    """)
    assert project.run().outcomes == {"test_x": "passed"}


@pytest.mark.parametrize("option", ["-I", "-E"])
def test_path_that_python_was_told_to_ignore_does_not_reach_a_probe(project, option):
    project.write("stray/json.py", "raise ImportError('for another Python')")
    project.suite("@pytest.mark.requires_hw('cpu')\ndef test_x(): pass")
    run = project.python(option, "-m", "pytest", "-v", PYTHONPATH=str(project.path / "stray"))
    assert run.outcomes == {"test_x": "passed"}
