"""OpenCL, from the loader that the tests will use. The numbers are those of cl.h and cl_ext.h."""

import ctypes
import re
import struct
import sys

from . import Absent, Broken, Clue, nvml
from .native import (
    device_type,
    fetch_all,
    gpus_first,
    lock_identity,
    text,
    unopenable_gpu,
    vendor_name,
    with_variables,
)
from .opencl_drivers import installed_drivers, load_loader, named_drivers, preloaded_implementation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .native import Device

_NO_PLATFORM, _NO_DEVICE = -1001, -1
_ERRORS = {
    -2: "DEVICE_NOT_AVAILABLE",
    -5: "OUT_OF_RESOURCES",
    -6: "OUT_OF_HOST_MEMORY",
    -30: "INVALID_VALUE",
    -31: "INVALID_DEVICE_TYPE",
    -32: "INVALID_PLATFORM",
    -33: "INVALID_DEVICE",
    -59: "INVALID_OPERATION",
}
_CPU, _GPU, _ALL = 2, 4, 0xFFFF_FFFF
_PLATFORM_NAME = 0x0902
_TYPE, _VENDOR_ID, _AVAILABLE, _HOST_UNIFIED_MEMORY = 0x1000, 0x1001, 0x1027, 0x1035
_NAME, _VENDOR, _DRIVER_VERSION, _PROFILE, _VERSION, _EXTENSIONS = range(0x102B, 0x1031)
_UUID_KHR, _PCI_BUS_INFO_KHR = 0x106A, 0x410F
_LIMITS = {
    "total_memory": 0x101F,
    "compute_units": 0x1002,
    "max_threads_per_block": 0x1004,
    "max_shared_memory_per_block": 0x1023,
}
_WARP_SIZE_QUERIES = {
    "cl_nv_device_attribute_query": (0x4003, "I"),
    "cl_amd_device_attribute_query": (0x4043, "I"),
    "cl_intel_required_subgroup_size": (0x4108, "N"),
}


def probe() -> Iterator[Clue | list[Device]]:
    if names := named_drivers():
        yield Clue(f"the OpenCL drivers installed are {', '.join(names)}")
    yield gpus_first(_find_devices())


def _find_devices() -> list[Device]:
    preloaded = preloaded_implementation()
    loader = preloaded or load_loader()
    if loader is None:
        if installed_drivers():
            raise Broken("there is an OpenCL driver, but no loader; `pip install pyopencl` has one")
        raise Absent("no platform is installed, and no loader")
    platforms = _handles(loader.clGetPlatformIDs, _NO_PLATFORM)
    devices = []
    for platform_index, platform in enumerate(platforms):
        name = text(_info(loader.clGetPlatformInfo, platform, _PLATFORM_NAME))
        handles = _handles(loader.clGetDeviceIDs, _NO_DEVICE, platform, ctypes.c_uint64(_ALL))
        place = {"platform": name, "platform_index": platform_index}
        devices += [
            {**_describe(loader, handle), **place, "device_index": device_index}
            for device_index, handle in enumerate(handles)
        ]
    if preloaded and devices:  # The installed drivers are out of the tests' reach.
        return devices
    drivers = installed_drivers()
    # Without a working kernel driver, NVIDIA's lists no platform and reports no error.
    if "nvidia-opencl" in " ".join(drivers) and all(d["vendor"] != "nvidia" for d in devices):
        finding, hint = "NVIDIA's driver has no device", "see what clinfo says"
        outcome = nvml.explain_no_device(finding, hint, masked=True)
        if isinstance(outcome, Broken) or not devices:
            raise outcome
    has_gpu = any(device["type"] == "gpu" for device in devices)
    if not has_gpu and (refusal := unopenable_gpu("OCL_ICD_VENDORS")):
        raise refusal
    if not devices:
        finding = "no platform has a device" if platforms else "no platform is installed"
        raise Absent(with_variables(finding, "OCL_ICD_VENDORS", nvml.MASK, "ROCR_VISIBLE_DEVICES"))
    return devices


def _describe(loader: ctypes.CDLL, device: ctypes.c_void_p) -> Device:
    def words(query: int) -> str:
        return text(_info(loader.clGetDeviceInfo, device, query))

    def number(query: int) -> int:
        return int.from_bytes(_info(loader.clGetDeviceInfo, device, query), sys.byteorder)

    def optional(query: int) -> bytes:
        try:
            return _info(loader.clGetDeviceInfo, device, query)
        except Broken:
            return b""

    name = words(_NAME).strip()
    if not number(_AVAILABLE):
        raise Broken(f"the driver lists {name} as not available; see what clinfo says")
    extensions = words(_EXTENSIONS).split()
    floats = [f"float{bits}" for bits in (16, 64) if f"cl_khr_fp{bits}" in extensions]
    has_int64 = words(_PROFILE) == "FULL_PROFILE" or "cles_khr_int64" in extensions
    integers = ["int8", "int16", "8bit_buffer", "16bit_buffer", *["int64"] * has_int64]
    claimed = "cpu" if number(_TYPE) & _CPU else "gpu" if number(_TYPE) & _GPU else "other"
    version = re.search(r"\d+\.\d+", words(_VERSION))
    vendor, type_ = vendor_name(number(_VENDOR_ID), words(_VENDOR)), device_type(name, claimed)
    # It is not documented whether a MIG instance has its own UUID here, or its card's.
    has_cudas_uuid = "cl_nv_device_attribute_query" in extensions and "MIG" not in name
    uuid = optional(_UUID_KHR) if has_cudas_uuid else b""
    pci = optional(_PCI_BUS_INFO_KHR) if "cl_khr_pci_bus_info" in extensions else b""
    unified = optional(_HOST_UNIFIED_MEMORY) if type_ == "gpu" else b""  # Deprecated since 2.0.
    warp_sizes = [
        size
        for extension, (query, layout) in _WARP_SIZE_QUERIES.items()
        if extension in extensions
        for (size,) in struct.iter_unpack(layout, optional(query))
    ]
    return {
        "name": name,
        "vendor": vendor,
        "type": type_,
        "version": version and version[0],
        "driver_version": words(_DRIVER_VERSION),
        **{key: number(query) or None for key, query in _LIMITS.items()},
        # Intel offers several sizes. A multiple of the largest suits them all.
        "thread_warp_size": max([1, *warp_sizes]),
        "features": extensions + floats + integers,
        "integrated": any(unified) if unified else None,
        "identity": lock_identity(type_, vendor, uuid, pci),
    }


def _handles(function: Any, nothing: int, *owner: object) -> list[ctypes.c_void_p]:
    def ask(count: ctypes.c_uint32, into: object) -> None:
        code = function(*owner, count.value, into, ctypes.byref(count))
        if code == nothing:
            count.value = 0
        else:
            _check(function, code)

    return [ctypes.c_void_p(handle) for (handle,) in fetch_all(ask, "P")]


def _info(function: Any, handle: ctypes.c_void_p, query: int) -> bytes:
    size = ctypes.c_size_t()
    _check(function, function(handle, query, size, None, ctypes.byref(size)))
    answer = ctypes.create_string_buffer(size.value)
    _check(function, function(handle, query, size, answer, None))
    return answer.raw


def _check(function: Any, code: int) -> None:
    if code:
        error = _ERRORS.get(code, f"code {code}")
        raise Broken(f"{function.__name__} failed with {error}; see what clinfo says")
