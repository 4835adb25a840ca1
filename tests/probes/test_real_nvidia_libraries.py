"""NVIDIA's real driver libraries and stubs, on a machine with no GPU."""

import json
import os
import shutil
import sys

import pytest
from drivers import H100, T4, build, gpu, need, software

pytestmark = pytest.mark.real_software

LIBRARIES = "nvidia-driver/usr/lib/x86_64-linux-gnu"
TOOLKIT = "cuda-toolkit/targets/x86_64-linux"


@pytest.fixture
def nvidia(project):
    """The project, with the real libraries ahead of any others."""
    project.search_first(software(LIBRARIES))
    project.search_first(software(f"{LIBRARIES}/nvidia/current"))
    if os.path.exists("/dev/nvidiactl") or shutil.which("nvidia-modprobe"):
        pytest.skip("needs a machine without NVIDIA's kernel driver")
    if os.geteuid() == 0:  # As root, they would create /dev/nvidiactl and try to load a module.
        setpriv = need(shutil.which("setpriv"), "setpriv (Debian: util-linux)")
        project.launcher = [setpriv, "--bounding-set=-mknod,-sys_module", sys.executable]
    yield project
    assert not os.path.exists("/dev/nvidiactl")


def add_vulkan_driver(project):
    driver = {"library_path": "libGLX_nvidia.so.0", "api_version": "1.3.242"}
    manifest = json.dumps({"file_format_version": "1.0.0", "ICD": driver})
    project.env["VK_ICD_FILENAMES"] = str(project.write("nvidia_icd.json", manifest))


@pytest.mark.parametrize("mask", [None, "0", ""])
def test_no_gpu_is_absent_whatever_the_mask(nvidia, mask):
    runtime = nvidia.detect("cuda", **({} if mask is None else {"CUDA_VISIBLE_DEVICES": mask}))
    assert (runtime["state"], runtime["detail"]) == ("absent", "the driver has no device")


@pytest.mark.parametrize("nvml", ["", 999])
def test_dead_driver_is_an_error_under_a_mask_that_names_the_gpu(nvidia, nvml):
    nvidia.cuda(H100, driver=None, nvml=nvml)
    outcomes, run = nvidia.gate("requires_cuda", CUDA_VISIBLE_DEVICES="0")
    assert (outcomes, run.code) == (["error"], 1)
    assert "the driver has no device" in run.text


def test_toolkits_stubs(nvidia):
    (nvidia.path / "stubs").mkdir()
    for name in ("libcuda.so", "libnvidia-ml.so"):
        (nvidia.path / f"stubs/{name}.1").symlink_to(software(f"{TOOLKIT}/lib/stubs/{name}"))
    nvidia.search_first(nvidia.path / "stubs")
    runtime = nvidia.detect("cuda")
    assert runtime["state"] == "absent"
    assert "stub" in runtime["detail"]
    nvidia.cuda(H100, driver=None)
    assert nvidia.detect("cuda")["state"] == "broken"


@pytest.mark.parametrize("kind", ["opencl", "vulkan"])
def test_other_drivers_are_absent_without_a_gpu_and_broken_beside_one(nvidia, kind):
    (nvidia.vendors / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    add_vulkan_driver(nvidia)
    assert nvidia.detect(kind)["state"] == "absent"
    nvidia.cuda(H100, driver=None)
    runtime = nvidia.detect(kind)
    assert runtime["state"] == "broken"
    assert "NVML lists 1 GPU" in runtime["detail"]


def test_stand_in_answers_alike_when_built_against_the_real_header(project):
    include = software(f"{TOOLKIT}/include")
    machines = [
        ([H100, gpu("8.7", "Orin"), gpu("8.0", "exclusive")], ""),
        ([gpu("8.0", "prohibited")], ""),
        ([T4], "stub"),
        ([], ""),
    ]
    for gpus, driver in machines:
        project.cuda(*gpus, driver=driver)
        expected = project.detect("cuda")
        flags = ("-DREAL_HEADER", f"-I{include}")
        project.search_first(build(project.path / "real", "cuda.c", "libcuda.so.1", *flags).parent)
        assert project.detect("cuda") == expected
