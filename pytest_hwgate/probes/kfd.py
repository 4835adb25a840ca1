"""The AMD GPUs that Linux knows of, whatever HIP and its masks make of them."""

import errno
import os

from . import Absent, Broken
from .native import open_error

_NODES = "/sys/class/kfd/kfd/topology/nodes"
# A container sees the host's whole topology. These mean that a GPU was not handed to it.
_NOT_GIVEN = (errno.ENOENT, errno.EPERM)
_VEGA_INSTINCTS = (0x6860, 0x66A0, 0x66A1)  # They share their architectures with Radeons.
# Hundreds of KFD's number for an architecture, which is 90402 for gfx942.
_INSTINCT_FAMILIES = (904, 905, 1205)
_OTHER_FAMILIES = (*range(901), 1001, 1003, 1100, 1105, 1107, 1200)


class Gpu:
    """One GPU node of the KFD topology."""

    def __init__(self, properties: dict[str, int]) -> None:
        version = properties.get("gfx_target_version", 0)
        self.is_instinct = (
            version in (90008, 90010)
            or version // 100 in _INSTINCT_FAMILIES
            or properties.get("device_id") in _VEGA_INSTINCTS
        )
        self.is_known = self.is_instinct or version // 100 in _OTHER_FAMILIES
        self.uuid = f"GPU-{properties.get('unique_id', 0):016x}"
        render_node = f"/dev/dri/renderD{properties['drm_render_minor']}"
        self.access_error = open_error("/dev/kfd") or open_error(render_node)


def is_missing() -> bool:
    try:
        os.stat(_NODES)
    except OSError as error:
        return error.errno == errno.ENOENT
    return False


def gpus() -> list[Gpu]:
    """Those that were handed to this process. Raises Absent if there is none."""
    names = os.listdir(_NODES)
    listed = [gpu for name in names if name.isdecimal() and (gpu := _read(f"{_NODES}/{name}"))]
    if not listed:
        raise Absent("the KFD topology lists no GPU that this process may use")
    given = [gpu for gpu in listed if getattr(gpu.access_error, "errno", 0) not in _NOT_GIVEN]
    if not given:
        raise Absent(
            "the host has an AMD GPU, but its device files are not here; "
            "a container needs --device /dev/kfd --device /dev/dri"
        )
    return given


def _read(node: str) -> Gpu | None:
    try:
        with open(f"{node}/properties") as file:
            properties = {key: int(value) for key, value in map(str.split, filter(str.strip, file))}
        return Gpu(properties) if properties["simd_count"] else None  # A CPU has none.
    except OSError as error:
        if error.errno == errno.EPERM:  # The kernel's answer for another cgroup's GPU.
            return None
        raise Broken(f"{node}/properties cannot be read: {error.strerror}") from None
    except (ValueError, KeyError) as error:
        raise Broken(f"{node}/properties is malformed: {type(error).__name__}: {error}") from None
