"""Vulkan devices."""

from ..hardware.kind import SCALAR_TYPES, Kind, NoArchGates, limits

MESA_VARIABLES = ("MESA_", "LIBGL_", "DRI_PRIME", "GALLIUM_")
VARIABLES = ("VK_", "VULKAN_", "__NV_", "__VK_", *MESA_VARIABLES)

KIND = Kind(
    "vulkan",
    "Vulkan",
    "pytest_hwgate.probes.vulkan:probe",
    keys={
        "device_index": int,
        "max_block_size": list,
        "max_push_constants_size": int,
        "max_storage_buffer_range": int,
    },
    defaults=limits(128, 16384, 1),
    variables=VARIABLES,
    archs=NoArchGates(),
    features=(*SCALAR_TYPES, "vk_*"),
)
