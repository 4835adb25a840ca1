"""A real Windows Python with Windows wheels, under Wine. The drivers are stand-in DLLs."""

import os
import shutil
from pathlib import Path

import platforms
import pytest
from drivers import H100, T4
from paths import ROOT

pytestmark = platforms.marks


@pytest.fixture
def nvidia(windows, wine):
    wine.build("cuda.c", wine.system32 / "nvcuda.dll")
    wine.build("nvml.c", wine.system32 / "nvml.dll")
    windows.env["STANDIN_GPUS"] = H100 + T4
    return windows


def test_detection_and_the_examples_with_no_driver(windows):
    shutil.copytree(ROOT / "examples", windows.path, dirs_exist_ok=True)
    windows.suite("""
        def test_states():
            assert hw.meets("~cuda & ~rocm & ~opencl & ~vulkan & ~metal")

        @pytest.mark.requires_hw(hw.host(os="windows", arch="x86_64", cpu_features="sse2"))
        @pytest.mark.requires_hw(hw.cpu(memory="256MiB", free_memory="16MiB"))
        def test_host(): pass
    """)
    run = windows.run("--hw-report")
    assert run.code == 0
    assert {"test_states", "test_host", "test_block_sum[cpu]"} <= set(run.named("passed"))
    assert "cuda is absent: nvcuda.dll is not installed" in run.text


def test_memory_is_the_machines(windows):
    (cpu,) = windows.detect("cpu")["devices"]
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    assert cpu["total_memory"] == pytest.approx(total, rel=0.001)


def test_gates_with_a_cuda_driver(nvidia):
    gates = ["cuda('sm_90a', free_memory='70GiB')", "cuda(count=2)", "cuda('>=10')"]
    assert nvidia.gate(*gates)[0] == ["passed", "passed", "skipped"]
    assert nvidia.detect("cuda", CUDA_VISIBLE_DEVICES="-1")["state"] == "hidden"


def test_hung_driver_times_out_and_its_process_ends(nvidia):
    outcomes, run = nvidia.gate("cuda", args=["--hw-timeout=8"], STANDIN_CUDA="hang")
    assert outcomes == ["error"]
    assert "timed out after 8 s" in run.text
    assert len(nvidia.calls()) == 1
    # Windows does not let go of a library that a process has loaded.
    assert (
        nvidia.python("-c", r"import os; os.remove('C:\\windows\\system32\\nvcuda.dll')").code == 0
    )


@pytest.mark.parametrize(
    ("fault", "said"), [("crash", "access violation"), ("abort", "exited with code 3")]
)
def test_driver_that_crashes_is_broken(nvidia, fault, said):
    runtime = nvidia.detect("cuda", STANDIN_CUDA=fault)
    assert runtime["state"] == "broken"
    assert said in runtime["detail"]


def test_crash_in_a_drivers_thread_gives_its_code_in_hexadecimal(windows, wine):
    source = windows.write(
        "nvcuda.c",
        """
        #include <windows.h>
        static DWORD work(void *nothing) { return *(volatile int *)nothing; }
        int cuInit(int flags) { return WaitForSingleObject(CreateThread(0, 0, work, 0, 0, 0), -1); }
        """,
    )
    wine.build(source, wine.system32 / "nvcuda.dll")
    assert "crashed with code 0xC0000005" in windows.hwgate("detect", "--targets=cuda").stdout


def test_driver_with_a_missing_dependency_is_broken(windows, wine):
    wine.build(windows.write("helper.c", "int help(void) { return 0; }"), "helper.dll")
    source = windows.write("nvcuda.c", "int help(void); int cuInit(int flags) { return help(); }")
    wine.build(source, wine.system32 / "nvcuda.dll", "helper.dll")
    Path("helper.dll").unlink()
    runtime = windows.detect("cuda")
    assert runtime["state"] == "broken"
    assert "nvcuda.dll" in runtime["detail"]


def test_opencl_driver_with_only_pyopencls_own_loader(windows, wine):
    (windows.path / "CL").symlink_to("/usr/include/CL")
    wine.build("opencl.c", wine.system32 / "icd.dll", f"-I{windows.path}")
    key = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors"
    driver = r"C:\windows\system32\icd.dll"
    wine.call(wine.program, "reg", "add", key, "/v", driver, "/t", "REG_DWORD", "/d", "0", "/f")
    try:
        runtime = windows.detect("opencl", STANDIN_OPENCL="amd")
    finally:
        wine.call(wine.program, "reg", "delete", key, "/f")
    assert runtime["state"] == "available"
    assert [(d["name"], d["thread_warp_size"]) for d in runtime["devices"]] == [("gfx90a", 64)]


def test_xdist_spreads_and_merge_expands_its_pattern(nvidia):
    nvidia.suite("""
        import os

        @pytest.mark.hw_exclusive
        @pytest.mark.requires_cuda(">=9.0")
        def test_hopper(): assert os.environ["CUDA_VISIBLE_DEVICES"].startswith("0")

        @pytest.mark.requires_cuda("==7.5")
        def test_turing(): assert os.environ["CUDA_VISIBLE_DEVICES"].startswith("1")

        @pytest.mark.requires_cuda(">=10.0")
        def test_blackwell(): assert False
    """)
    run = nvidia.run("-n2", "--hw-spread", r"--hw-json=out\gpus.json")
    assert (run.code, sorted(run.named("passed"))) == (0, ["test_hopper", "test_turing"])
    merged = nvidia.hwgate("merge", r"out\*.json")
    assert merged.code == 1
    assert "test_blackwell" in merged.text
    assert "test_hopper" not in merged.text
