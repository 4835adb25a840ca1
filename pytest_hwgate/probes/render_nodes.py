"""Finds a GPU that this user may not open, which OpenCL's and Vulkan's drivers pass over."""

from __future__ import annotations

import errno
import os
import re

from .native import open_error
from .outcomes import Broken

# By kernel driver, the libraries that reach its GPUs through their render nodes.
_LIBRARIES = {
    "amdgpu": "vulkan_radeon|amdvlk|amdocl|MesaOpenCL|Rusticl",
    **dict.fromkeys(["i915", "xe"], "vulkan_intel|igdrcl|Rusticl"),
    **dict.fromkeys(["panfrost", "panthor"], "vulkan_panfrost|Rusticl"),
    **dict.fromkeys(["msm", "msm_dpu", "adreno"], "vulkan_freedreno|Rusticl"),
    "nouveau": "vulkan_nouveau|Rusticl",
    "asahi": "vulkan_asahi|Rusticl",
    "v3d": "vulkan_broadcom|Rusticl",
}


def refusal(variable: str) -> Broken | None:
    """Only for a driver that this process has loaded. `variable` chooses among the drivers."""
    for node in sorted(os.listdir("/dev/dri")) if os.access("/dev/dri", os.R_OK) else ():
        error = open_error(f"/dev/dri/{node}") if node.startswith("renderD") else None
        # A GPU that a container or a cgroup withholds gives another error.
        if error and error.errno == errno.EACCES and _has_loaded_driver(node):
            return Broken(
                f"there is a GPU, but {error.filename} does not open: {error.strerror}; add this "
                f"user to the render group, or choose a software driver with {variable}"
            )
    return None


def _has_loaded_driver(node: str) -> bool:
    try:
        kernel_driver = os.path.basename(os.readlink(f"/sys/class/drm/{node}/device/driver"))
    except FileNotFoundError:
        return False
    if kernel_driver not in _LIBRARIES:
        return False
    with open("/proc/self/maps", errors="replace") as maps:
        return bool(re.search(f"/(lib)?({_LIBRARIES[kernel_driver]})[^/]*$", maps.read(), re.M))
