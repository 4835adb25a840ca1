"""Finds the copy of HIP that the tests will load, and asks it about its devices."""

import ctypes
import os
import struct
import sys

from ..packages import package_folders
from . import Absent, Broken
from .native import load_first, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .native import Device

ROOT_VARIABLES = ("ROCM_PATH", "HIP_PATH")
_WINDOWS = sys.platform == "win32"
# The library path cannot be listed, so we try every number that AMD may come to.
_NAMES = [f"amdhip64_{n}.dll" if _WINDOWS else f"libamdhip64.so.{n}" for n in range(99, 5, -1)]
_NAME_IN_TORCH = "amdhip64.dll" if _WINDOWS else "libamdhip64.so"
_NO_DEVICE = 100
# Offsets and formats in hipDeviceProp_tR0600, which stays as it is from ROCm 6 on.
_NUMBERS = {
    "total_memory": (288, "Q"),
    "max_shared_memory_per_block": (296, "Q"),
    "thread_warp_size": (308, "i"),
    "max_threads_per_block": (320, "i"),
    "compute_units": (388, "i"),
}
_NAME_SIZE, _INTEGRATED, _ARCH, _PROPERTIES_SIZE = 256, 396, 1160, 1472


class Hip:
    """A loaded HIP. Raises Absent if there is none, or it lacks our calls."""

    def __init__(self) -> None:
        places = _places()
        for place, folder in places.items():
            if library := _load_from(folder):
                if not hasattr(library, "hipGetDevicePropertiesR0600"):
                    raise Absent(f"the HIP in {place} is older than ROCm 6, or newer than we know")
                self._library = library
                self.is_from_a_wheel = place.endswith("wheel")
                return
        raise Absent(f"HIP 6 or later is not installed (looked in {', '.join(places)})")

    def count(self) -> int:
        count = ctypes.c_int()
        self._call("hipGetDeviceCount", ctypes.byref(count), allowed=_NO_DEVICE)
        return count.value

    def describe(self, index: int) -> Device:
        buffer = ctypes.create_string_buffer(_PROPERTIES_SIZE)
        self._call("hipGetDevicePropertiesR0600", buffer, index)
        return {
            "name": text(buffer.raw[:_NAME_SIZE]).strip() or None,
            "vendor": "amd",
            "type": "gpu",
            "arch": text(buffer.raw[_ARCH:]).partition(":")[0],
            **{
                key: struct.unpack_from(layout, buffer, offset)[0] or None
                for key, (offset, layout) in _NUMBERS.items()
            },
            "integrated": bool(struct.unpack_from("i", buffer, _INTEGRATED)[0]),
            "identity": self.pci_address(index),
        }

    def pci_address(self, index: int) -> str:
        """Each partition of a card is a PCI function here."""
        address = ctypes.create_string_buffer(32)
        self._call("hipDeviceGetPCIBusId", address, len(address), index)
        return text(address.raw).lower()

    def free_memory(self, index: int) -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self._call("hipSetDevice", index)
        self._call("hipMemGetInfo", ctypes.byref(free), ctypes.byref(total))
        return min(free.value, total.value)  # An APU can claim more free than it has.

    def _call(self, function: str, *args: object, allowed: int = 0) -> None:
        code = getattr(self._library, function)(*args)
        if code not in (0, allowed):
            raise Broken(f"{function} failed with code {code}; see what rocminfo says")


def _places() -> dict[str, str | None]:
    """Folders, under names that are fit for a report. A copy that is linked by path is first."""
    subfolder = "bin" if _WINDOWS else "lib"
    places: dict[str, str | None] = {}
    for package, place, folder in [
        ("torch", "PyTorch's wheel", "lib"),
        ("_rocm_sdk_core", "the rocm-sdk-core wheel", subfolder),
    ]:
        if found := package_folders(package, namespace=True):
            places[place] = os.path.join(found[0], folder)
    places["Python's environment"] = os.path.join(sys.prefix, subfolder)
    places["the library path"] = None
    for variable in ROOT_VARIABLES:
        if root := os.environ.get(variable):
            places[variable] = os.path.abspath(os.path.join(root, subfolder))
    return places if _WINDOWS else {**places, "/opt/rocm": "/opt/rocm/lib"}


def _load_from(folder: str | None) -> ctypes.CDLL | None:
    # A HIP 5 that came with the system is never loaded: a newer one would then get its ROCr.
    names = _NAMES
    if folder is not None:
        paths = (os.path.join(folder, name) for name in (*_NAMES, _NAME_IN_TORCH))
        names = list(filter(os.path.exists, paths))
    return load_first(names)
