"""Metal, through pyobjc."""

from .native import device_type, gpus_first, vendor_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .native import Device

# MTLGPUFamily. The ranges reach past today's GPUs, and end on the newest.
_APPLE_FAMILIES = {f"apple{number}": 1000 + number for number in range(1, 21)}
_OTHER_FAMILIES = {"mac2": 2002, **{f"metal{number}": 4998 + number for number in range(3, 10)}}


def probe() -> list[Device]:
    import Metal

    devices = list(enumerate(Metal.MTLCopyAllDevices() or []))
    devices.sort(key=lambda entry: bool(entry[1].isLowPower()))
    return gpus_first([{**_describe(device), "device_index": index} for index, device in devices])


def _describe(device: Any) -> Device:
    name = str(device.name())
    apple, others = (
        [family for family, number in families.items() if device.supportsFamily_(number)]
        for families in (_APPLE_FAMILIES, _OTHER_FAMILIES)
    )
    return {
        "name": name,
        "vendor": vendor_name(None, name),
        "type": device_type(name, "gpu"),
        "arch": apple[-1] if apple else None,
        "total_memory": int(device.recommendedMaxWorkingSetSize()) or None,
        "max_threads_per_block": int(device.maxThreadsPerThreadgroup().width) or None,
        "max_shared_memory_per_block": int(device.maxThreadgroupMemoryLength()) or None,
        # Only a compiled pipeline reports its width. Apple's own GPUs use 32.
        "thread_warp_size": 32 if apple else None,
        "integrated": bool(device.hasUnifiedMemory()),
        "features": apple + others,
    }
