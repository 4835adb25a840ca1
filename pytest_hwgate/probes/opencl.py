"""OpenCL, through pyopencl and so through the ICD loader that the tests will use."""

from __future__ import annotations

import ctypes
import os
import re
import struct
from typing import TYPE_CHECKING, Any

from . import nvml, render_nodes
from .native import device_type, gpus_first, lock_identity, variables_set, vendor_name
from .opencl_drivers import installed_drivers, system_has_opencl
from .outcomes import Absent, Broken

if TYPE_CHECKING:
    from .native import Device

_NO_PLATFORM, _NO_DEVICE = -1001, -1
_CPU, _GPU = 2, 4
_UUID_KHR, _PCI_BUS_INFO_KHR = 0x106A, 0x410F
_GET_DEVICE_INFO_SLOT = 3
_GET_DEVICE_INFO = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p
)
_WARP_SIZE_QUERIES = {
    "cl_nv_device_attribute_query": (0x4003, "I"),
    "cl_amd_device_attribute_query": (0x4043, "I"),
    "cl_intel_required_subgroup_size": (0x4108, "N"),
}


def probe() -> list[Device]:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle threads would compete with pytest.
    try:
        import pyopencl
    except ImportError as error:
        if system_has_opencl() or installed_drivers():
            raise Broken(f"there is an OpenCL driver, but pyopencl fails: {error}") from None
        raise Absent("no driver is installed, and pyopencl does not import") from None

    def listed(lister: Any, nothing: int, what: str) -> list[Any]:
        try:
            return list(lister())
        except pyopencl.Error as error:
            if error.code == nothing:
                return []
            raise Broken(f"listing {what} failed: {error}; see what clinfo says") from None

    platforms = listed(pyopencl.get_platforms, _NO_PLATFORM, "platforms")
    devices = [
        {
            **_describe(device),
            "platform": platform.name,
            "platform_index": platform_index,
            "device_index": device_index,
        }
        for platform_index, platform in enumerate(platforms)
        for device_index, device in enumerate(
            listed(platform.get_devices, _NO_DEVICE, f"the devices of {platform.name!r}")
        )
    ]
    drivers = installed_drivers(pyopencl.__path__[0])
    # Without a working kernel driver, NVIDIA's lists no platform and reports no error.
    if "nvidia-opencl" in " ".join(drivers) and all(d["vendor"] != "nvidia" for d in devices):
        finding, hint = "NVIDIA's driver has no device", "see what clinfo says"
        outcome = nvml.explain_no_device(finding, hint, masked=True)
        if isinstance(outcome, Broken) or not devices:
            raise outcome
    has_gpu = any(device["type"] == "gpu" for device in devices)
    if not has_gpu and (refusal := render_nodes.refusal("OCL_ICD_VENDORS")):
        raise refusal
    if not devices:
        finding = "no platform has a device" if platforms else "no platform is installed"
        settings = variables_set("OCL_ICD_VENDORS", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
        raise Absent(f"{finding}, with {settings}" if settings else finding)
    return gpus_first(devices)


def _describe(device: Any) -> Device:
    name = device.name.strip()
    if not device.available:
        raise Broken(f"the driver lists {name} as not available; see what clinfo says")
    extensions = device.extensions.split()
    floats = [f"float{bits}" for bits in (16, 64) if f"cl_khr_fp{bits}" in extensions]
    has_int64 = device.profile == "FULL_PROFILE" or "cles_khr_int64" in extensions
    integers = ["int8", "int16", "8bit_buffer", "16bit_buffer", *["int64"] * has_int64]
    claimed = "cpu" if device.type & _CPU else "gpu" if device.type & _GPU else "other"
    version = re.search(r"\d+\.\d+", device.version)
    vendor, type_ = vendor_name(device.vendor_id, device.vendor), device_type(name, claimed)
    # It is not documented whether a MIG instance has its own UUID here, or its card's.
    has_cudas_uuid = "cl_nv_device_attribute_query" in extensions and "MIG" not in name
    uuid = _raw_info(device, _UUID_KHR) if has_cudas_uuid else b""
    pci = _raw_info(device, _PCI_BUS_INFO_KHR) if "cl_khr_pci_bus_info" in extensions else b""
    return {
        "name": name,
        "vendor": vendor,
        "type": type_,
        "version": version and version[0],
        "driver_version": device.driver_version,
        "total_memory": device.global_mem_size or None,
        "compute_units": device.max_compute_units or None,
        "max_threads_per_block": device.max_work_group_size or None,
        "max_shared_memory_per_block": device.local_mem_size or None,
        "thread_warp_size": _warp_size(device, extensions) or 1,
        "features": extensions + floats + integers,
        "integrated": _shares_host_memory(device) if type_ == "gpu" else None,
        "identity": lock_identity(type_, vendor, uuid, pci),
    }


def _shares_host_memory(device: Any) -> bool | None:
    import pyopencl

    try:
        return bool(device.host_unified_memory)
    except pyopencl.LogicError:  # OpenCL 2.0 deprecated the query.
        return None


def _warp_size(device: Any, extensions: list[str]) -> int:
    """Intel offers several sizes. A multiple of the largest suits them all."""
    for extension, (query, layout) in _WARP_SIZE_QUERIES.items():
        if extension in extensions:
            return max(
                (size for (size,) in struct.iter_unpack(layout, _raw_info(device, query))),
                default=1,
            )
    return 1


def _raw_info(device: Any, query: int) -> bytes:
    """For the queries that pyopencl does not wrap. Its wheels keep their loader to themselves,
    so this does as a loader does, and calls through the table at the start of the device."""
    if "cl_khr_icd" not in device.platform.extensions:
        return b""
    table = ctypes.cast(device.int_ptr, ctypes.POINTER(ctypes.POINTER(_GET_DEVICE_INFO)))[0]
    buffer, size = ctypes.create_string_buffer(256), ctypes.c_size_t()
    function = table[_GET_DEVICE_INFO_SLOT]
    failed = not function or function(device.int_ptr, query, 256, buffer, ctypes.byref(size))
    return b"" if failed else buffer.raw[: size.value]
