"""Builds the stand-in drivers, and finds the real software ones."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from paths import ROOT, STANDINS

SOFTWARE = Path(os.environ.get("GPU_TEST_SOFTWARE") or ROOT / ".ci/software")
VENDOR_LIBRARIES = (
    *("libcuda.so.1", "libnvidia-ml.so.1", "libze_loader.so.1", "libdxcore.so"),
    *(f"libamdhip64.so.{major}" for major in range(6, 10)),
)
DRIVER_VARIABLES = (
    *("CUDA_", "HIP_", "HSA_", "ROCM_", "ROCR_", "GPU_DEVICE_", "ZE_", "ONEAPI_"),
    *("OCL_ICD_", "OPENCL_", "POCL_", "RUSTICL_", "VK_", "VULKAN_", "WGPU"),
)
GIB = 1024**3


def gpu(version, name=None, memory=16 * GIB, units=40, opt_in=65536):
    """One entry of STANDIN_GPUS."""
    major, minor = version.split(".")
    return f"{name or 'Card ' + version}|{major}|{minor}|{memory}|{units}|{opt_in};"


T4 = gpu("7.5", "Tesla T4", 15843721216)
H100 = gpu("9.0", "NVIDIA H100 80GB HBM3", 84942979072, 132, 232448)


def need(present, what):
    """A contributor may lack a driver or a tool. CI may not."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return present


def need_linux():
    if sys.platform != "linux":
        pytest.skip("needs Linux")


def build(folder, source, name, *flags):
    need_linux()
    need(shutil.which("cc"), "a C compiler")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / name).exists():
        command = ["cc", "-shared", "-fPIC", "-w", STANDINS / source, "-o", folder / name, *flags]
        result = subprocess.run(command, capture_output=True, text=True)
        need("No such file" not in result.stderr, f"the headers that {source} includes")
        assert result.returncode == 0, result.stderr
    return folder / name


def empty_libraries(builds):
    """A folder that hides real drivers. The loader stops at an empty file, and probes see none."""
    folder = builds / "no-drivers"
    if not folder.exists():
        folder.mkdir()
        for name in VENDOR_LIBRARIES:
            (folder / name).touch()
    return folder


def pocl_icd():
    need_linux()
    path = Path("/etc/OpenCL/vendors/pocl.icd")
    need(path.exists(), "PoCL (Debian: pocl-opencl-icd)")
    return path.read_text()


def vulkan_icd(driver):
    need_linux()
    found = sorted(Path("/usr/share/vulkan/icd.d").glob(f"{driver}_icd*.json"))
    return str(need(found, "Mesa's Vulkan drivers (Debian: mesa-vulkan-drivers)")[0])


def software(path):
    """A part of the vendors' own software."""
    need_linux()
    need((SOFTWARE / path).exists(), f"{path} (run .ci/run)")
    return (SOFTWARE / path).absolute()
