"""The GPUs that Windows' graphics kernel knows of. WSL2 sees the same ones, and no PCI bus.

Layouts and numbers are those of d3dkmthk.h on 64-bit systems.
"""

import ctypes
import os
import struct
import sys

from . import Broken
from .native import is_expected, load_first, structure

_LIBRARIES = (
    ["gdi32.dll"] if sys.platform == "win32" else ["libdxcore.so", "/usr/lib/wsl/lib/libdxcore.so"]
)
_MOST_ADAPTERS = 256
_REQUEST, _QUERY = "IP", "IIPI0P"  # D3DKMT_ENUMADAPTERS2 and D3DKMT_QUERYADAPTERINFO
_ADAPTER = struct.Struct("I16x")  # D3DKMT_ADAPTERINFO, of which we need the handle.
_DEVICE_IDS, _IDS = 31, struct.Struct("4xII16x")  # The query's number, and its vendor and model.


def is_in_use() -> bool:
    return sys.platform == "win32" or os.path.exists("/dev/dxg")


def models(vendor: int) -> list[int]:
    """The PCI device number of each of this vendor's GPUs."""
    kernel = load_first(_LIBRARIES)
    if kernel is None or not hasattr(kernel, "D3DKMTEnumAdapters2"):
        return []
    adapters = ctypes.create_string_buffer(_ADAPTER.size * _MOST_ADAPTERS)
    request = structure(_REQUEST, _MOST_ADAPTERS, ctypes.addressof(adapters))
    if status := kernel.D3DKMTEnumAdapters2(request):
        if not is_expected():
            return []  # A container may be allowed no graphics at all.
        raise Broken(f"Windows does not list its GPUs (status 0x{status & 0xFFFF_FFFF:08X})")
    (count,) = struct.unpack_from("I", request)
    found = []
    for (handle,) in _ADAPTER.iter_unpack(adapters.raw[: count * _ADAPTER.size]):
        ids = ctypes.create_string_buffer(_IDS.size)
        query = structure(_QUERY, handle, _DEVICE_IDS, ctypes.addressof(ids), _IDS.size)
        if kernel.D3DKMTQueryAdapterInfo(query) == 0:  # It fails for what is no PCI device.
            found.append(_IDS.unpack(ids.raw))
    return [model for own, model in found if own == vendor]
