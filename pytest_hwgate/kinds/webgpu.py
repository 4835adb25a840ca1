"""WebGPU adapters."""

import contextlib
from importlib.util import find_spec
from typing import Any

from ..hardware.kind import Attrs, Kind, NoArchGates, limits
from . import vulkan


def _absence() -> str | None:
    with contextlib.suppress(ValueError):  # A placeholder in sys.modules.
        if (spec := find_spec("wgpu")) and spec.origin:  # A stray folder has no origin.
            return None
    return "wgpu is not installed; `pip install wgpu` adds it"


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
