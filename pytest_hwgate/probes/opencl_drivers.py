"""The OpenCL loader, and the drivers that it was told of. It passes over one that fails."""

import ctypes
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from ..packages import package_folders
from . import Broken
from .native import load_library

_SYSTEM_LOADERS = {
    "win32": "OpenCL.dll",
    "darwin": "/System/Library/Frameworks/OpenCL.framework/OpenCL",
}


def preloaded_implementation() -> ctypes.CDLL | None:
    """One that a launcher such as `oclgrind` has put in front of every loader."""
    process = ctypes.CDLL(None) if sys.platform != "win32" else None
    return process if hasattr(process, "clGetPlatformIDs") else None


def load_loader() -> ctypes.CDLL | None:
    """pyopencl's, which a wheel may bring with it, or else the system's.

    pyopencl is not imported, since it and NumPy would take most of the probe's time.
    """
    names: list[str] = []
    if folders := package_folders("pyopencl"):
        os.environ["PYOPENCL_HOME"] = folders[0]  # Its loader looks there for drivers from wheels.
        if sys.platform == "win32":
            names += map(str, Path(f"{folders[0]}.libs").glob("opencl*.dll"))
        elif (extension := PathFinder.find_spec("_cl", folders)) and extension.origin:
            names.append(extension.origin)  # A look-up in it reaches the loader that it links.
    names.append(_SYSTEM_LOADERS.get(sys.platform, "libOpenCL.so.1"))
    return next((one for one in map(load_library, names) if hasattr(one, "clGetPlatformIDs")), None)


def installed_drivers() -> list[str]:
    """Their libraries, without those that are gone. Raises for one that does not load."""
    return list(filter(load_library, named_drivers()))


def named_drivers() -> list[str]:
    names = _in_windows_registry() + _named_in_icd_files()
    return list(filter(None, names + os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)))


def _named_in_icd_files() -> list[str]:
    # A wheel's loader and the system's read /etc. conda's reads its own environment.
    vendors = Path(sys.prefix, "etc/OpenCL/vendors")
    wheels_libraries = (Path(folder, ".libs") for folder in package_folders("pyopencl"))
    if not vendors.is_dir() or any(map(Path.is_dir, wheels_libraries)):
        vendors = Path("/etc/OpenCL/vendors")
    vendors = Path(os.environ.get("OPENCL_VENDOR_PATH") or vendors)
    chosen = os.environ.get("OCL_ICD_VENDORS") or str(vendors)
    if chosen == str(vendors) or os.path.isdir(chosen):
        files = sorted(Path(chosen).glob("*.icd"))
    elif chosen.endswith(".icd"):
        files = [vendors / chosen if (vendors / chosen).exists() else Path(chosen)]
    else:
        return [chosen]
    try:
        return [os.fsdecode(file.read_bytes()).strip() for file in files if file.exists()]
    except OSError as error:
        raise Broken(f"{error.filename} cannot be read: {error.strerror}") from None


def _in_windows_registry() -> list[str]:
    if sys.platform != "win32":
        return []
    import winreg

    try:
        key = winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SOFTWARE\Khronos\OpenCL\Vendors")
    except FileNotFoundError:
        return []
    values = (winreg.EnumValue(key, index) for index in range(winreg.QueryInfoKey(key)[1]))
    return [name for name, disabled, _ in values if disabled == 0]
