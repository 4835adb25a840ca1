"""The calls into Level Zero that the XPU probe makes. Layouts are those of ze_api.h."""

import ctypes
import struct

from . import Broken
from .native import fetch_all, lock_identity, text, vendor_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .native import Device

_GPU_ONLY, _GPU, _INTEGRATED = 1, 1, 1
_NO_PERMISSION, _UNINITIALIZED = 0x70010000, 0x78000001
_MODULE_FLAGS = {"float16": 1, "float64": 2}

# Each structure's type number, and its fields after the two that all of them start with.
_HEADER = "IP"
_DEVICE = 0x3, "6IQ7IQ2I16s256s"
_COMPUTE = 0x4, "9I8I0P"
_MODULE = 0x5, "7I16s0P"
_MEMORY = 0x7, "3IQ256s"
_EU_COUNT = 0x10005, "I0P"
_PCI = 0x10008, "16s2iq"
_IP_VERSION = 0x1000F, "I0P"


def gpus_by_driver(loader: ctypes.CDLL) -> list[list[Device]]:
    """Empty if no driver starts. The loader does not say whether one tried and failed."""
    code = loader.zeInit(_GPU_ONLY)  # Unlike zeInitDrivers, every loader and driver has it.
    if code in (_UNINITIALIZED, _NO_PERMISSION):
        return []
    _check("zeInit", code)
    found = [
        [gpu for device in _handles(loader, "zeDeviceGet", driver) if (gpu := _gpu(loader, device))]
        for driver in _handles(loader, "zeDriverGet")
    ]
    return [gpus for gpus in found if gpus]


def _gpu(loader: ctypes.CDLL, device: ctypes.c_void_p) -> Device | None:
    def read(function: str, layout: tuple[int, str]) -> Any:
        buffer = _blank(layout)
        _check(function, getattr(loader, function)(device, buffer))
        return _fields(layout, buffer)

    def read_extension(layout: tuple[int, str]) -> int:
        """0 from a driver that is older than the extension."""
        buffer = _blank(layout)
        chain = _blank(_DEVICE, following=ctypes.addressof(buffer))
        return 0 if loader.zeDeviceGetProperties(device, chain) else _fields(layout, buffer)[0]

    properties = read("zeDeviceGetProperties", _DEVICE)
    device_type, vendor, _, flags, *_ = properties
    if device_type != _GPU:  # Old loaders list an NPU too.
        return None
    *_, per_subslice, subslices, slices, _, _, _, _, name = properties
    compute = read("zeDeviceGetComputeProperties", _COMPUTE)
    threads, *_, shared_memory, size_count = compute[:9]
    module_flags = read("zeDeviceGetModuleProperties", _MODULE)[1]
    ip_version = read_extension(_IP_VERSION)
    return {
        "name": text(name),
        "vendor": vendor_name(vendor, ""),
        "type": "gpu",
        "ip_version": f"{ip_version >> 22}.{ip_version >> 14 & 0xFF}" if ip_version else None,
        "integrated": bool(flags & _INTEGRATED),
        "total_memory": _memory(loader, device) or None,
        "compute_units": read_extension(_EU_COUNT) or per_subslice * subslices * slices or None,
        "max_threads_per_block": threads or None,
        "max_shared_memory_per_block": shared_memory or None,
        # A multiple of the largest sub-group suits them all.
        "thread_warp_size": max(compute[9:][:size_count], default=None),
        "features": [feature for feature, flag in _MODULE_FLAGS.items() if module_flags & flag],
        "checked_features": list(_MODULE_FLAGS),
        "identity": lock_identity("gpu", None, b"", _pci_address(loader, device)),
    }


def _memory(loader: ctypes.CDLL, device: ctypes.c_void_p) -> int:
    number, fields = _MEMORY
    ask = _asker(loader, "zeDeviceGetMemoryProperties", device)
    banks = fetch_all(ask, _HEADER + fields, struct.pack(_HEADER, number, 0))
    return sum(size for *_, size, _ in banks)


def _pci_address(loader: ctypes.CDLL, device: ctypes.c_void_p) -> bytes:
    """Empty where the loader or the driver does not have the call."""
    buffer = _blank(_PCI)
    query = getattr(loader, "zeDevicePciGetPropertiesExt", None)
    return bytes(_fields(_PCI, buffer)[0]) if query and query(device, buffer) == 0 else b""


def _handles(loader: ctypes.CDLL, function: str, *owner: object) -> list[ctypes.c_void_p]:
    found = fetch_all(_asker(loader, function, *owner), "P")
    return [ctypes.c_void_p(handle) for (handle,) in found]


def _asker(loader: ctypes.CDLL, function: str, *owner: object) -> Callable[[Any, Any], None]:
    query = getattr(loader, function)
    return lambda count, into: _check(function, query(*owner, ctypes.byref(count), into))


def _blank(layout: tuple[int, str], following: int = 0) -> Any:
    """A structure for the driver to fill in."""
    number, fields = layout
    size = struct.calcsize(_HEADER + fields)
    return ctypes.create_string_buffer(struct.pack(_HEADER, number, following), size)


def _fields(layout: tuple[int, str], buffer: Any) -> Any:
    return struct.unpack(_HEADER + layout[1], buffer.raw)[2:]


def _check(function: str, code: int) -> None:
    if code:
        raise Broken(f"{function} failed with code {code:#x}; see what the kernel log says")
