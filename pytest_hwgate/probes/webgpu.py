"""WebGPU, through the optional wgpu package."""

import contextlib
import sys
from typing import TYPE_CHECKING, Any

from . import Absent, vulkan
from .native import device_type, gpus_first, lock_identity, vendor_name

if TYPE_CHECKING:
    from .native import Device

_BACKENDS_BEST_FIRST = ("Vulkan", "Metal", "D3D12")
_TYPES = {"DiscreteGPU": "gpu", "IntegratedGPU": "gpu", "CPU": "cpu"}
_PORTABLE_NAMES = {
    "shader-f16": "float16",
    "shader-f64": "float64",
    "shader-i16": "int16",
    "shader-int64": "int64",
}


def probe() -> list[Device]:
    import wgpu

    adapters = wgpu.gpu.enumerate_adapters_sync()
    if sys.platform == "linux" and all(a.info["adapter_type"] == "CPU" for a in adapters):
        with contextlib.suppress(Absent):
            vulkan.probe()  # wgpu passes over a Vulkan driver that fails, and this does not.
    if not adapters:
        raise Absent("wgpu has no adapter")

    # A card is listed once per backend, under names that differ. Its vendor does not.
    best_rank: dict[int, int] = {}
    for adapter in sorted(adapters, key=_backend_rank):
        best_rank.setdefault(adapter.info["vendor_id"], _backend_rank(adapter))
    kept = [
        (index, adapter)
        for index, adapter in enumerate(adapters)
        if _backend_rank(adapter) == best_rank[adapter.info["vendor_id"]]
    ]
    return gpus_first([{**_describe(adapter), "adapter_index": index} for index, adapter in kept])


def _backend_rank(adapter: Any) -> int:
    backend = adapter.info["backend_type"]
    return (*_BACKENDS_BEST_FIRST, backend).index(backend)


def _describe(adapter: Any) -> Device:
    info, limits = adapter.info, adapter.limits
    name = info["device"].strip()
    features = list(adapter.features)
    type_ = device_type(name, _TYPES.get(info["adapter_type"], "other"))
    return {
        "name": name,
        "vendor": vendor_name(info["vendor_id"], info["vendor"]),
        "type": type_,
        "integrated": info["adapter_type"] == "IntegratedGPU" if type_ == "gpu" else None,
        "identity": lock_identity(type_, None, b"", b""),  # wgpu gives neither UUID nor address.
        "backend": info["backend_type"],
        "max_threads_per_block": limits["max-compute-invocations-per-workgroup"] or None,
        "max_shared_memory_per_block": limits["max-compute-workgroup-storage-size"] or None,
        "max_buffer_size": limits["max-buffer-size"],
        "features": features + [_PORTABLE_NAMES[own] for own in features if own in _PORTABLE_NAMES],
    }
