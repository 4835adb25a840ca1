"""Hides the GPUs of a macOS or Windows machine, whose drivers no search path can shadow."""

import os
import sys
from types import SimpleNamespace


def is_driver(path):
    names = ("nvcuda.", "nvml.", "amdhip64", "vulkan-1.", "libvulkan.", "ze_loader.", "OpenCL")
    return os.path.basename(str(path)).startswith((*names, "gdi32."))


def refuse_drivers(event, args):
    if event == "ctypes.dlopen" and is_driver(args[0]):
        raise FileNotFoundError(f"dlopen({args[0]}): no such file")
    if event == "winreg.OpenKey" and "Khronos" in str(args[1]):
        raise FileNotFoundError(args[1])


if sys.orig_argv[-1].endswith("child.py"):  # Only in a probe's process.
    sys.addaudithook(refuse_drivers)
    exists = os.path.exists
    os.path.exists = lambda path: not is_driver(path) and exists(path)
    sys.modules["Metal"] = SimpleNamespace(MTLCopyAllDevices=list)
    sys.modules["pyopencl"] = None
    sys.modules["wgpu"] = SimpleNamespace(gpu=SimpleNamespace(enumerate_adapters_sync=list))
