"""OpenCL detection: real software drivers against clinfo, and a stand-in for GPUs and faults."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from drivers import H100, need, need_linux

CLINFO_KEYS = {
    "CL_DEVICE_NAME": "name",
    "CL_DEVICE_MAX_COMPUTE_UNITS": "compute_units",
    "CL_DEVICE_MAX_WORK_GROUP_SIZE": "max_threads_per_block",
    "CL_DEVICE_LOCAL_MEM_SIZE": "max_shared_memory_per_block",
    "CL_DEVICE_GLOBAL_MEM_SIZE": "total_memory",
    "CL_DRIVER_VERSION": "driver_version",
}


def add_mesa(project):
    for name in ("mesa.icd", "rusticl.icd"):
        icd = Path("/etc/OpenCL/vendors", name)
        need(icd.exists(), "Mesa's OpenCL drivers (Debian: mesa-opencl-icd)")
        shutil.copy(icd, project.vendors)


def test_figures_agree_with_clinfo_on_several_platforms(project):
    need_linux()
    oclgrind = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
    need(oclgrind.exists() and shutil.which("clinfo"), "Oclgrind and clinfo")
    (project.vendors / "oclgrind.icd").write_text(f"{oclgrind}\n")
    project.pocl("pthread basic")
    add_mesa(project)
    project.env |= {"RUSTICL_ENABLE": "llvmpipe", "POCL_MEMORY_LIMIT": "1"}
    expected = {}
    for device, key, value in re.findall(
        r"^\[(\w+/\d+)\] +(\w+) +(.*)", project.execute("clinfo", "--raw").stdout, re.M
    ):
        if key in CLINFO_KEYS:
            expected.setdefault(device, {})[CLINFO_KEYS[key]] = value.strip()

    devices = project.detect("opencl")["devices"]

    found = [{key: str(device[key]) for key in CLINFO_KEYS.values()} for device in devices]
    assert len(found) >= 4
    assert {tuple(sorted(d.items())) for d in found} == {
        tuple(sorted(d.items())) for d in expected.values()
    }
    software = [d for d in devices if re.search("Oclgrind|llvmpipe|pthread|basic", d["name"])]
    assert [device["type"] for device in software] == ["cpu"] * 4


def test_no_platform_is_absent(project):
    outcomes, run = project.gate("requires_opencl")
    assert outcomes == ["skipped"]
    assert "opencl is absent: no platform is installed" in run.text


def test_platform_without_devices_does_not_stop_the_listing(project):
    project.opencl_standin(-1)
    assert project.detect("opencl")["state"] == "absent"
    project.pocl()
    devices = project.detect("opencl")["devices"]
    assert [device["platform"] for device in devices] == ["Portable Computing Language"]


def test_platform_that_fails_is_broken_so_no_test_falls_back_to_another(project):
    project.opencl_standin(-6)
    project.pocl()
    runtime = project.detect("opencl")
    assert runtime["state"] == "broken"
    assert "OUT_OF_HOST_MEMORY" in runtime["detail"]


def test_driver_that_does_not_load_is_broken_and_one_that_is_gone_is_not(project):
    need_linux()
    (project.vendors / "gone.icd").write_text("libnvidia-opencl-gone.so.1\n")
    assert project.detect("opencl")["state"] == "absent"
    (project.vendors / "bad.icd").write_text(str(project.write("libbad.so", "garbage" * 20)))
    assert project.detect("opencl")["state"] == "broken"


@pytest.mark.parametrize(
    "env",
    [
        {"OCL_ICD_VENDORS": ".vendors"},
        {"OCL_ICD_VENDORS": "", "OPENCL_VENDOR_PATH": ".vendors"},
        {"OCL_ICD_VENDORS": ".vendors/gpu.icd"},
        {"OCL_ICD_VENDORS": "gpu.icd", "OPENCL_VENDOR_PATH": ".vendors"},
        {"OCL_ICD_VENDORS": ".incomplete/libgpu.so"},
        {"OCL_ICD_VENDORS": ".vendors/pocl.icd", "OCL_ICD_FILENAMES": ".incomplete/libgpu.so"},
    ],
    ids=str,
)
def test_driver_with_a_missing_dependency_is_broken_even_beside_another(project, env):
    project.pocl()
    (project.vendors / "gpu.icd").write_text(
        str(project.library_without_its_dependency("libgpu.so"))
    )
    runtime = project.detect("opencl", **env)
    assert runtime["state"] == "broken"
    assert "libgone.so" in runtime["detail"]


def test_leftovers_and_drivers_that_were_not_chosen_are_passed_over(project):
    project.pocl()
    other_word_size = project.write("lib32.so", "")
    other_word_size.write_bytes(b"\x7fELF\x01\x01\x01".ljust(1024, b"\0"))
    leftovers = [
        "libgone.so.1",
        "/nonexistent/lib.so",
        project.write("empty.so", ""),
        other_word_size,
        "",
    ]
    for number, library in enumerate(leftovers):
        (project.vendors / f"{number}.icd").write_text(f"{library}\n")
    (project.vendors / "dangling.icd").symlink_to("/nonexistent")
    assert project.detect("opencl")["state"] == "available"
    (project.vendors / "gpu.icd").write_text(
        str(project.library_without_its_dependency("libgpu.so"))
    )
    assert project.detect("opencl", OCL_ICD_VENDORS=".vendors/pocl.icd")["state"] == "available"


@pytest.mark.parametrize(
    ("gpus", "with_pocl", "env", "state"),
    [
        (H100, True, {}, "broken"),
        (H100, True, {"CUDA_VISIBLE_DEVICES": ""}, "available"),
        (H100, False, {"CUDA_VISIBLE_DEVICES": ""}, "hidden"),
        ("", True, {}, "available"),
    ],
)
def test_nvidias_driver_without_a_device(project, gpus, with_pocl, env, state):
    project.cuda(gpus)
    project.opencl_standin(-1, name="libnvidia-opencl.so.1")
    if with_pocl:
        project.pocl()
    assert project.detect("opencl", **env)["state"] == state


def test_device_that_is_not_available_is_broken(project):
    project.opencl_standin("unavailable")
    assert "Tesla K40c as not available" in project.detect("opencl")["detail"]


def test_without_pyopencl_the_systems_loader_is_asked(project):
    project.pocl()
    project.env["POCL_MEMORY_LIMIT"] = "1"
    usual = project.detect("opencl")
    project.write("site/sitecustomize.py", "import sys\nsys.modules['pyopencl'] = None")
    assert project.detect("opencl", PYTHONPATH="site") == usual


def test_missing_loader_is_broken_only_beside_a_driver(project):
    need_linux()
    project.write("site/sitecustomize.py", "import sys\nsys.modules['pyopencl'] = None")
    project.search_first(project.write("lib/libOpenCL.so.1", "").parent)
    assert project.detect("opencl", PYTHONPATH="site")["state"] == "absent"
    project.opencl_standin()
    runtime = project.detect("opencl", PYTHONPATH="site")
    assert runtime["state"] == "broken"
    assert "no loader" in runtime["detail"]


def test_pyopencls_own_loader_is_enough(project):
    """As on Windows, where no OpenCL.dll need be installed."""
    project.opencl_standin("amd")
    project.search_first(project.write("lib/libOpenCL.so.1", "not a library").parent)
    if not list(Path(find_spec("pyopencl").origin).parent.glob(".libs/libOpenCL*")):
        pytest.skip("this pyopencl has no loader of its own")
    assert project.detect("opencl")["devices"][0]["thread_warp_size"] == 64


def test_driver_that_a_wheel_put_beside_pyopencls_loader(project):
    """As pocl-binary-distribution does."""
    need_linux()
    installed = Path(find_spec("pyopencl").origin).parent
    if not (installed / ".libs").is_dir():
        pytest.skip("this pyopencl has no loader of its own")
    copy = shutil.copytree(installed, project.path / "site/pyopencl")
    shutil.copy(project.library("opencl.c", "libicd.so"), copy / ".libs")
    (copy / ".libs/standin.icd").write_text("libicd.so")
    runtime = project.detect("opencl", PYTHONPATH="site", STANDIN_OPENCL="amd")
    assert [device["name"] for device in runtime["devices"]] == ["gfx90a"]


def test_aborting_driver_breaks_opencl_alone(project):
    project.opencl_standin("abort")
    project.cuda(H100)
    outcomes, run = project.gate("requires_opencl", "requires_cuda")
    assert outcomes == ["error", "passed"]
    assert "SIGABRT" in run.text


@pytest.mark.parametrize(("vendor", "warp"), [("nvidia", 32), ("amd", 64), ("intel", 16)])
def test_gpus_come_first_with_their_vendors_warp_size(project, vendor, warp):
    project.pocl()
    project.opencl_standin(vendor)
    devices = project.detect("opencl", OCL_ICD_PLATFORM_SORT="none")["devices"]
    assert [(d["type"], d["thread_warp_size"]) for d in devices] == [("gpu", warp), ("cpu", 1)]
    assert devices[0]["vendor"] == vendor
    assert [device.get("integrated") for device in devices] == [vendor == "intel", None]


def test_software_device_meets_its_runtimes_gate_but_is_no_gpu(project):
    project.pocl()
    gates = ["requires_opencl", "requires_gpu", "opencl(supports='float64', version='>=1.2')"]
    outcomes, run = project.gate(*gates, args=["--hw-targets=opencl"])
    assert outcomes == ["passed", "skipped", "passed"]
    assert "of type cpu" in run.text


def test_gpu_of_another_kind_counts_only_once_listed(project):
    project.opencl_standin()
    outcomes, run = project.gate("requires_gpu")
    assert outcomes == ["skipped"]
    assert "list them in --hw-targets" in run.text
    project.cuda(H100)
    gates = ["gpu(name='*k40*')", "requires_multi_gpu"]
    assert project.gate(*gates, args=["--hw-targets=cuda,opencl"])[0] == ["passed", "skipped"]


def test_each_target_opens_its_own_device(project):
    project.pocl("pthread basic")
    project.opencl_standin()
    project.suite("""
        @pytest.mark.parametrize_targets("opencl", each_device=True)
        def test_open(target):
            device = target.opencl_device()
            assert (device.name, device.max_compute_units) == (target.name, target.compute_units)
    """)
    assert project.run().named("passed") == [f"test_open[opencl:{index}]" for index in range(3)]


def test_crash_lists_the_installed_drivers(project):
    project.pocl()
    project.opencl_standin("crash")
    detail = project.detect("opencl")["detail"]
    assert re.search("SIGSEGV.*drivers installed are .*libpocl.*, .*libicd.so", detail)


def test_launcher_that_preloads_its_own_opencl(project):
    project.pocl()
    project.launcher = [need(shutil.which("oclgrind"), "Oclgrind"), *project.launcher]
    project.suite("""
        def test_it(target):
            import pyopencl
            (platform,) = pyopencl.get_platforms()
            assert target.attrs["platform"] == platform.name == "Oclgrind"
            assert target.opencl_device().local_mem_size == target.max_shared_memory_per_block
    """)
    assert project.run("--hw-targets=opencl").outcomes == {"test_it[opencl]": "passed"}
