"""OpenCL devices."""

from typing import Any

from ..hardware.kind import SCALAR_TYPES, Attrs, Kind, NoArchGates, limits
from . import cuda, rocm, vulkan

_VARIABLES = ("OCL_ICD_", "OPENCL_", "POCL_", "RUSTICL_", "OCLGRIND_", "GPU_DEVICE_ORDINAL", "ZE_")


def _open(device: Attrs) -> tuple[Any, str]:
    import pyopencl

    platform = pyopencl.get_platforms()[device["platform_index"]]
    opened = platform.get_devices()[device["device_index"]]
    return opened, opened.name


KIND = Kind(
    "opencl",
    "OpenCL",
    "pytest_hwgate.probes.opencl:probe",
    keys={"platform": str, "platform_index": int, "device_index": int, "driver_version": str},
    defaults=limits(256, 16384, 1),
    variables=(*_VARIABLES, *cuda.MASKS, *rocm.MASKS, "HSA_", *vulkan.MESA_VARIABLES),
    archs=NoArchGates(),
    features=(*SCALAR_TYPES, "cl_*", "cles_*"),
    platform_aliases={"Portable Computing Language": "pocl"},
    openers={"pyopencl": _open},
)
