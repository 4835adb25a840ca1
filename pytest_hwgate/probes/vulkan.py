"""Vulkan, from the loader. Layouts and numbers are those of vulkan_core.h on 64-bit systems."""

import ctypes
import os
import re
import struct
import sys

from . import Absent, Broken, nvml
from .native import (
    device_type,
    fetch_all,
    gpus_first,
    load_first,
    load_library,
    lock_identity,
    structure,
    text,
    unopenable_gpu,
    vendor_name,
    with_variables,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .native import Device

_INITIALIZATION_FAILED, _INCOMPATIBLE_DRIVER = -3, -9
_PORTABILITY, _ENUMERATE_PORTABILITY = "VK_KHR_portability_enumeration", 1
_DEBUG_UTILS, _MESSENGER, _WARNINGS_AND_ERRORS, _GENERAL = (
    "VK_EXT_debug_utils",
    1000128004,
    0x1100,
    1,
)
_MESSAGE = 40  # Within VkDebugUtilsMessengerCallbackDataEXT.
_V1_0, _V1_1, _V1_2 = (1 << 22 | minor << 12 for minor in range(3))
_TYPES = {1: "gpu", 2: "gpu", 3: "virtual", 4: "cpu"}
_INTEGRATED = 1
_DEVICE_LOCAL = 1

_FEATURES_2, _PROPERTIES_2 = 1000059000, 1000059001
_SUBGROUP, _IDS, _DRIVER, _PCI = 1000094000, 1000071004, 1000196000, 1000212000
_NVIDIAS_OWN_DRIVER = 4
_HEADER = 16  # sType and pNext
# These two begin a larger structure.
_PROPERTIES, _MESSENGER_INFO = "5I256s", "IPIIIP"
_APPLICATION, _APPLICATION_INFO = 0, "IPPIPII0P"
_INSTANCE, _INSTANCE_INFO = 1, "IPIPIPIP"
_EXTENSION = "256sI"
_HEAP_COUNT, _HEAPS, _HEAP = 260, 264, "QI0Q"  # Within VkPhysicalDeviceMemoryProperties.
_LIMITS = 296  # Within VkPhysicalDeviceProperties. The next are within its limits.
_BUFFER_RANGE, _PUSH_CONSTANTS, _SHARED_MEMORY, _THREADS, _BLOCK_SIZE = 28, 32, 216, 232, 236
_BASIC_FEATURES = {"float64": 156, "int64": 160, "int16": 164}
# Structure type, the version and the extension that provide it, and its leading booleans.
_CHAINED_FEATURES = (
    (1000083000, _V1_1, "VK_KHR_16bit_storage", ("16bit_buffer",)),
    (1000177000, _V1_2, "VK_KHR_8bit_storage", ("8bit_buffer",)),
    (1000082000, _V1_2, "VK_KHR_shader_float16_int8", ("float16", "int8")),
)

_complaints: list[str] = []


class _NoDevice(Exception):
    """The loader's ways of saying that there is nothing to list."""


def probe() -> list[Device]:
    names = _loader_names()
    loader = load_first(names)
    if loader is None:
        raise Absent(f"the loader {names[0]} is not installed")
    # A 1.0 loader lacks this function and refuses any later version.
    version = _V1_2 if hasattr(loader, "vkEnumerateInstanceVersion") else _V1_0
    refusal = None
    try:
        instance = _create_instance(loader, version)
        # Now, since a loader may unload the drivers that list no device.
        refusal = unopenable_gpu("VK_ICD_FILENAMES")
        handles = _enumerate(loader.vkEnumeratePhysicalDevices, "P", instance)
        if not handles:
            raise _NoDevice("no driver has a device")
    except _NoDevice as finding:
        detail = with_variables(str(finding), "VK_ICD_FILENAMES", "VK_DRIVER_FILES")
        raise refusal or Absent(detail) from None
    devices = [
        {**_describe(loader, ctypes.c_void_p(handle), version), "device_index": index}
        for index, (handle,) in enumerate(handles)
    ]
    if refusal and all(device["type"] != "gpu" for device in devices):
        raise refusal
    return gpus_first(devices)


def _loader_names() -> list[str]:
    if sys.platform == "darwin":  # dyld does not search where Homebrew and the SDK put it.
        roots = filter(None, [os.environ.get("VULKAN_SDK"), "/opt/homebrew", "/usr/local"])
        return ["libvulkan.1.dylib", *(f"{root}/lib/libvulkan.1.dylib" for root in roots)]
    return ["vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1"]


def _check(function: Any, code: int) -> None:
    if code == _INCOMPATIBLE_DRIVER:
        raise _NoDevice("no driver is installed")
    if code == _INITIALIZATION_FAILED and function.__name__ == "vkEnumeratePhysicalDevices":
        raise _NoDevice("no driver has a device")  # As Mesa's drivers answer without their GPU.
    if code < 0:
        raise Broken(f"{function.__name__} failed with result {code}; see what vulkaninfo says")


def _enumerate(function: Any, layout: str, *args: Any) -> list[tuple[Any, ...]]:
    return fetch_all(
        lambda count, into: _check(function, function(*args, ctypes.byref(count), into)), layout
    )


def _extensions(function: Any, *args: Any) -> list[str]:
    return [text(name) for name, _ in _enumerate(function, _EXTENSION, *args, None)]


def _create_instance(loader: ctypes.CDLL, version: int) -> ctypes.c_void_p:
    offered = _extensions(loader.vkEnumerateInstanceExtensionProperties)
    # MoltenVK is listed only for an instance that asks for portability drivers.
    wanted = [name.encode() for name in (_PORTABILITY, _DEBUG_UTILS) if name in offered]
    flags = _ENUMERATE_PORTABILITY if _PORTABILITY in offered else 0
    names = (ctypes.c_char_p * len(wanted))(*wanted)
    application = structure(_APPLICATION_INFO, _APPLICATION, 0, 0, 0, 0, 0, version)
    listener = ctypes.cast(_LISTENER, ctypes.c_void_p).value or 0
    messenger = structure(
        _MESSENGER_INFO, _MESSENGER, 0, 0, _WARNINGS_AND_ERRORS, _GENERAL, listener
    )
    info = structure(
        _INSTANCE_INFO,
        _INSTANCE,
        ctypes.addressof(messenger) if _DEBUG_UTILS in offered else 0,
        flags,
        ctypes.addressof(application),
        0,
        0,
        len(names),
        ctypes.addressof(names),
    )
    instance = ctypes.c_void_p()
    code = loader.vkCreateInstance(info, None, ctypes.byref(instance))
    _check_skipped_drivers()
    _check(loader.vkCreateInstance, code)
    return instance


def _note_complaint(_severity: int, _types: int, data: int, _user: int | None) -> int:
    _complaints.append(os.fsdecode(ctypes.c_char_p.from_address(data + _MESSAGE).value or b""))
    return 0


_LISTENER = ctypes.CFUNCTYPE(*[ctypes.c_uint] * 3, *[ctypes.c_void_p] * 2)(_note_complaint)


def _check_skipped_drivers() -> None:
    """The loader passes over a driver that fails, and says so only to a messenger."""
    for complaint in _complaints:
        if failed := re.search(r"Failed .* ICD JSON (.+?)\. *(Ignoring|Skipping)", complaint):
            load_library(failed[1])  # This raises, unless only the manifest was left behind.
        # NVIDIA's loads its dependencies late, and gives up alike without them and without a GPU.
        if re.search("Could not get 'vkCreateInstance'.*_nvidia", complaint):
            hint = "in a container, install libegl1 and add 'graphics' to its driver capabilities"
            outcome = nvml.explain_no_device("NVIDIA's driver does not start", hint, masked=False)
            if isinstance(outcome, Broken):
                raise outcome


def _read(function: Any, device: ctypes.c_void_p) -> bytes:
    answer = structure("")
    function(device, answer)
    return answer.raw


def _read_chained(function: Any, device: ctypes.c_void_p, head: int, wanted: int) -> bytes:
    answer = structure("IP", wanted, 0)
    function(device, structure("IP", head, ctypes.addressof(answer)))
    return answer.raw[_HEADER:]


def _uint(raw: bytes, offset: int) -> int:
    return int(struct.unpack_from("I", raw, offset)[0])


def _describe(loader: ctypes.CDLL, device: ctypes.c_void_p, instance_version: int) -> Device:
    properties = _read(loader.vkGetPhysicalDeviceProperties, device)
    version, _, vendor_id, _, claimed, raw_name = struct.unpack_from(_PROPERTIES, properties)
    usable_version = min(version, instance_version)
    limits = properties[_LIMITS:]

    extensions = _extensions(loader.vkEnumerateDeviceExtensionProperties, device)
    basic = _read(loader.vkGetPhysicalDeviceFeatures, device)
    features = [name for name, offset in _BASIC_FEATURES.items() if _uint(basic, offset)]
    subgroup_size, uuid, pci = None, b"", b""
    if usable_version >= _V1_1:

        def more(wanted: int) -> bytes:
            function = loader.vkGetPhysicalDeviceProperties2
            return _read_chained(function, device, _PROPERTIES_2, wanted)

        subgroup_size = _uint(more(_SUBGROUP), 0)
        # Through another driver, such as WSL's, an NVIDIA card has another UUID than in CUDA.
        if usable_version >= _V1_2 and _uint(more(_DRIVER), 0) == _NVIDIAS_OWN_DRIVER:
            uuid = more(_IDS)[:16]
        if "VK_EXT_pci_bus_info" in extensions:
            pci = more(_PCI)[:16]
        for wanted, since, extension, names in _CHAINED_FEATURES:
            if usable_version >= since or extension in extensions:
                flags = _read_chained(
                    loader.vkGetPhysicalDeviceFeatures2, device, _FEATURES_2, wanted
                )
                features += [name for place, name in enumerate(names) if _uint(flags, 4 * place)]

    memory = _read(loader.vkGetPhysicalDeviceMemoryProperties, device)
    heaps = [
        struct.unpack_from(_HEAP, memory, _HEAPS + struct.calcsize(_HEAP) * heap)
        for heap in range(_uint(memory, _HEAP_COUNT))
    ]
    name = text(raw_name)
    vendor, type_ = vendor_name(vendor_id, ""), device_type(name, _TYPES.get(claimed, "other"))
    return {
        "name": name,
        "vendor": vendor,
        "type": type_,
        "integrated": claimed == _INTEGRATED if type_ == "gpu" else None,
        "version": f"{version >> 22 & 0x7F}.{version >> 12 & 0x3FF}.{version & 0xFFF}",
        "total_memory": max((size for size, flags in heaps if flags & _DEVICE_LOCAL), default=None),
        "max_storage_buffer_range": _uint(limits, _BUFFER_RANGE),
        "max_push_constants_size": _uint(limits, _PUSH_CONSTANTS),
        "max_shared_memory_per_block": _uint(limits, _SHARED_MEMORY) or None,
        "max_threads_per_block": _uint(limits, _THREADS) or None,
        "max_block_size": struct.unpack_from("3I", limits, _BLOCK_SIZE),
        "thread_warp_size": subgroup_size or None,
        "features": features + extensions,
        "identity": lock_identity(type_, vendor, uuid, pci),
    }
