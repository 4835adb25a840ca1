"""WebGPU adapters."""

from __future__ import annotations

from typing import Any

from ..hardware.kind import Attrs, Kind, NoArchGates, limits
from ..packages import package_folders
from . import vulkan


def _absence() -> str | None:
    return None if package_folders("wgpu") else "wgpu is not installed; `pip install wgpu` adds it"


def _open(device: Attrs) -> tuple[Any, str]:
    import wgpu

    adapter = wgpu.gpu.enumerate_adapters_sync()[device["adapter_index"]]
    return adapter, adapter.info["device"]


KIND = Kind(
    "webgpu",
    "WebGPU",
    "pytest_hwgate.probes.webgpu:probe",
    absence=_absence,
    keys={"adapter_index": int, "backend": str, "max_buffer_size": int},
    defaults=limits(256, 16384, 1),
    variables=("WGPU", *vulkan.VARIABLES),
    archs=NoArchGates(),
    openers={"wgpu": _open},
)
