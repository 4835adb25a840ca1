"""Asks PyTorch itself about the device that an extension adds to it."""

import os
import pkgutil
from typing import TYPE_CHECKING, Any

from . import Absent

if TYPE_CHECKING:
    from .native import Device

_HAVE_A_KIND = ("cpu", "cuda", "xpu", "mps", "tpu", "xla")
_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"


def probe(entry_points: list[str]) -> list[Device]:
    is_autoloaded = os.environ.get(_AUTOLOAD, "1") == "1"
    os.environ[_AUTOLOAD] = "0"  # It would load a TPU's package too.
    os.environ["PT_HPU_AUTOLOAD"] = "1"  # In lazy mode, Gaudi waits to be imported by hand.
    import torch

    for entry_point in entry_points:
        try:
            pkgutil.resolve_name(entry_point)()
        except Exception as error:
            if is_autoloaded:
                raise
            # Off is no proof of absence: `import torch_npu` turns it off too.
            raise Absent(f"{_AUTOLOAD} is off, and {entry_point} does not load: {error}") from None
    # Gaudi has a device type of its own. All the others rename this one.
    for name in (torch._C._get_privateuse1_backend_name(), "hpu"):
        module: Any = getattr(torch, name, None)
        if name not in _HAVE_A_KIND and hasattr(module, "is_available"):
            if not module.is_available():
                raise Absent(f"torch.{name}.is_available() is false")
            count = module.device_count() if hasattr(module, "device_count") else 1
            return [_describe(name, module, index) for index in range(count)]
    raise Absent("PyTorch's extensions add no device of their own")


def _describe(name: str, module: Any, index: int) -> Device:
    """An extension need not have any of these functions."""
    device: Device = {"platform": name}
    if hasattr(module, "is_bf16_supported"):
        device["features"] = ["bf16"] if module.is_bf16_supported() else []
    if name == "hpu":  # The calls below acquire a Gaudi, which serves one process at a time.
        return device
    if hasattr(module, "get_device_name"):
        device["name"] = str(module.get_device_name(index))
    if hasattr(module, "get_device_properties"):
        memory = getattr(module.get_device_properties(index), "total_memory", None)
        device["total_memory"] = memory if isinstance(memory, int) and memory > 0 else None
    return device
