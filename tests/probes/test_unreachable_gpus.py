"""A GPU that the kernel lists and the runtime does not: for want of permission, and under WSL2."""

import ctypes.util
import errno

import pytest
from amd import CUDA, HIP, RADEON, ROCR
from drivers import need, vulkan_icd
from intel import EXPECTED, MASK, level_zero
from pci_bus import PciBus, probe

AMD, NVIDIA, IRIS, ARC, BASIC_RENDER = "1002:744c", "10de:2684", "8086:46a6", "8086:e20b", "0:0"


@pytest.mark.parametrize(
    ("kernel_driver", "error", "drivers", "state"),
    [
        ("amdgpu", errno.EACCES, "radeon", "broken"),
        ("amdgpu", errno.EACCES, "radeon lvp", "broken"),
        ("i915", errno.EACCES, "intel lvp", "broken"),
        ("amdgpu", errno.EACCES, "lvp", "available"),
        ("amdgpu", errno.EACCES, "intel", "absent"),
        ("amdgpu", errno.EPERM, "radeon", "absent"),
        ("amdgpu", None, "radeon lvp", "available"),
        ("nvidia", errno.EACCES, "radeon intel lvp", "available"),
    ],
)
def test_vulkan_beside_a_gpu_that_does_not_open(project, kernel_driver, error, drivers, state):
    PciBus(project).render_node(kernel_driver, error)
    icds = ":".join(map(vulkan_icd, drivers.split()))
    runtime = project.detect("vulkan", VK_ICD_FILENAMES=icds)
    assert runtime["state"] == state
    assert ("/dev/dri/renderD128 does not open" in runtime["detail"]) == (state == "broken")


def test_webgpu_beside_a_gpu_that_does_not_open(project):
    PciBus(project).render_node("amdgpu", errno.EACCES)
    icds = f"{vulkan_icd('radeon')}:{vulkan_icd('lvp')}"
    assert "render group" in project.detect("webgpu", VK_ICD_FILENAMES=icds)["detail"]


def test_opencl_beside_a_gpu_that_does_not_open(project):
    PciBus(project).render_node("amdgpu", errno.EACCES)
    project.pocl()
    assert project.gate("opencl")[0] == ["passed"]
    need(ctypes.util.find_library("MesaOpenCL"), "Clover (Debian: mesa-opencl-icd)")
    (project.vendors / "mesa.icd").write_text("libMesaOpenCL.so.1")
    outcomes, run = project.gate("opencl")
    assert outcomes == ["error"]
    assert "render group" in run.text
    project.opencl_standin()  # With a GPU that works, the other is not missed.
    assert project.gate("opencl(type='gpu')")[0] == ["passed"]


def wsl(project, adapters, hip=None):
    project.rocm(hip=hip, kfd=False)
    project.library("dxcore.c", "libdxcore.so")
    project.env["STANDIN_ADAPTERS"] = adapters


@pytest.mark.parametrize(
    ("adapters", "hip", "env", "state"),
    [
        (f"{BASIC_RENDER} {NVIDIA} {AMD}", "", {}, "broken"),
        (AMD, "", {HIP: "0"}, "broken"),
        (AMD, "", {ROCR: "GPU-1f"}, "broken"),
        (f"{AMD} {AMD}", "", {HIP: "1"}, "broken"),
        (f"{AMD} {NVIDIA}", "", {CUDA: "1"}, "hidden"),
        (NVIDIA, "", EXPECTED, "absent"),
        (AMD, None, EXPECTED, "broken"),
        (AMD, None, {}, "absent"),
        (NVIDIA, None, EXPECTED, "absent"),
        (NVIDIA, None, {**EXPECTED, "STANDIN_DXCORE": "-1073741790"}, "broken"),
        (NVIDIA, "", {"STANDIN_DXCORE": "-1073741790"}, "absent"),
    ],
)
def test_rocm_has_no_device_under_wsl(project, adapters, hip, env, state):
    wsl(project, adapters, hip)
    assert probe(project, "rocm", **env)["state"] == state


def test_adapters_are_not_listed_where_hip_has_a_device(project):
    wsl(project, AMD)
    project.rocm(RADEON, kfd=False)
    assert project.detect("rocm", STANDIN_DXCORE="crash")["state"] == "available"


@pytest.mark.real_software
@pytest.mark.parametrize(
    ("adapters", "has_driver", "env", "state"),
    [
        (ARC, True, {}, "broken"),
        (ARC, False, EXPECTED, "broken"),
        (ARC, False, {}, "absent"),
        (ARC, True, {MASK: "1"}, "hidden"),
        (f"{IRIS} {NVIDIA}", True, EXPECTED, "broken"),
        (f"{IRIS} {NVIDIA}", True, {}, "absent"),
        (NVIDIA, True, EXPECTED, "absent"),
    ],
)
def test_xpu_has_no_device_under_wsl(project, adapters, has_driver, env, state):
    wsl(project, adapters)
    if has_driver:
        level_zero(project)
    assert probe(project, "xpu", **env)["state"] == state


NO_LIST = {**EXPECTED, "STANDIN_DXCORE": "-1073741790"}


@pytest.mark.parametrize("hip", ["", None])
@pytest.mark.parametrize(
    ("mask", "state"),
    [
        ({HIP: "-1"}, "hidden"),
        ({CUDA: ""}, "hidden"),
        ({ROCR: "-1"}, "hidden"),
        ({HIP: "0"}, "broken"),
    ],
)
def test_rocm_that_is_switched_off_needs_no_list_of_adapters(project, hip, mask, state):
    wsl(project, AMD, hip)
    assert probe(project, "rocm", **NO_LIST, **mask)["state"] == state


@pytest.mark.real_software
@pytest.mark.parametrize(("mask", "state"), [("-1", "hidden"), ("0", "broken"), ("", "broken")])
def test_xpu_that_is_switched_off_needs_no_list_of_adapters(project, mask, state):
    wsl(project, ARC)
    level_zero(project)
    assert probe(project, "xpu", **NO_LIST, **{MASK: mask})["state"] == state
