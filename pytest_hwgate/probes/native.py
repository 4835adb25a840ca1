"""What the probes of native drivers share."""

import ctypes
import errno
import os
import re
import struct
import sys

from . import Broken, Hidden

TYPE_CHECKING = False  # Importing typing would add a third to a probe's start-up.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Device = dict[str, Any]

_PCI_VENDORS = {
    0x1002: "amd",
    0x106B: "apple",
    0x10DE: "nvidia",
    0x13B5: "arm",
    0x5143: "qualcomm",
    0x8086: "intel",
}
_SOFTWARE = re.compile("llvmpipe|softpipe|swiftshader|oclgrind|basic render", re.I)
_VIRTUAL = re.compile("paravirtual|virtio|virgl|svga3d", re.I)
_NOT_THERE = re.compile("no such file|image not found|incompatible architecture|relative path")


def load_library(name: str) -> ctypes.CDLL | None:
    """None if the library is not installed. One that is there and does not load is a fault."""
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        if _is_not_installed(name, str(error)):
            return None
        raise Broken(f"{name} does not load: {error}") from None


def load_first(names: list[str]) -> ctypes.CDLL | None:
    return next(filter(None, map(load_library, names)), None)


def load_driver(name: str) -> ctypes.CDLL | None:
    """NixOS keeps drivers off the library path, and packages reach them by their own RUNPATH."""
    return load_first([name, *[f"/run/opengl-driver/lib/{name}"] * (sys.platform == "linux")])


def _is_not_installed(name: str, error: str) -> bool:
    """An empty file counts: container runtimes leave those in images, where they mounted one."""
    if sys.platform == "win32":  # Its error is the same for a missing dependency.
        path = os.path.join(os.environ.get("SYSTEMROOT", ""), "System32", name)
        return not (os.path.exists(path) and os.path.getsize(path))
    culprit, _, cause = error.removeprefix("Error loading shared library ").partition(": ")
    if culprit.startswith("dlopen("):  # dyld says why it passed over each place that it tried.
        reasons = re.findall(r"' \(([^()']*)", cause) or [cause]
        return "Library not loaded" not in cause and all(map(_NOT_THERE.search, reasons))
    if os.path.basename(culprit) != os.path.basename(name):  # glibc and musl name a dependency.
        return False
    if cause == "file too short":
        return os.path.getsize(culprit) == 0
    return "No such file" in cause or "wrong ELF class" in cause


def vendor_name(pci_id: int | None, text: str) -> str | None:
    if pci_id in _PCI_VENDORS:
        return _PCI_VENDORS[pci_id]
    text = re.sub("advanced micro devices|authenticamd", "amd", text.strip().lower())
    text = text.replace("genuineintel", "intel")
    known = (name for name in _PCI_VENDORS.values() if re.search(rf"\b{name}\b", text))
    return next(known, text or None)


def device_type(name: str, claimed: str) -> str:
    """Software and paravirtual devices are not GPUs, whatever they claim."""
    if _SOFTWARE.search(name):
        return "cpu"
    return "virtual" if _VIRTUAL.search(name) else claimed


def gpus_first(devices: list[Device]) -> list[Device]:
    """Discrete GPUs, then integrated ones, and software devices last."""
    return sorted(
        devices, key=lambda d: (d["type"] != "gpu", d["type"] == "cpu", d["integrated"] is True)
    )


def variables_set(*names: str) -> str:
    """Such as "A='1' and B=''", for those that are set."""
    return " and ".join(f"{name}={os.environ[name]!r}" for name in names if name in os.environ)


def with_variables(finding: str, *names: str) -> str:
    return ", with ".join(filter(None, [finding, variables_set(*names)]))


def hidden_by(*names: str) -> Hidden:
    return Hidden(f"{variables_set(*names)} hides every device")


def is_expected() -> bool:
    """Whether the target list or the framework's build names the kind that is being probed."""
    return os.environ.get("HWGATE_PROBE_EXPECTED") == "1"


def first_entry(variable: str) -> str | None:
    """Of a visibility mask, if it is set."""
    mask = os.environ.get(variable)
    return None if mask is None else mask.partition(",")[0].strip()


def asks_for_no_gpu(entry: str | None) -> bool:
    """Whether a mask that starts so leaves no GPU on any machine."""
    return entry in ("", "-1")


def masks(variable: str, count: int) -> list[tuple[str, str]]:
    """For each visible device, the caller's own spelling of it in `variable`."""
    spelled = os.environ.get(variable, "").strip('"').split(",")
    entries = list(dict.fromkeys(filter(None, map(str.strip, spelled))))
    if len(entries) < count:
        entries = [str(index) for index in range(count)]
    return [(variable, entry) for entry in entries[:count]]


def lock_identity(type_: str, vendor: str | None, uuid: bytes, pci: bytes) -> str | None:
    """What every runtime calls one card: NVIDIA's by the UUID that NVIDIA's own driver gives,
    and others by PCI address, given as four 32-bit numbers. None stands for any card."""
    if type_ == "cpu":
        return "cpu"
    if vendor == "nvidia":
        return uuid.hex() if any(uuid) else None
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*struct.unpack_from("4I", pci)) if any(pci) else None


def open_error(path: str) -> OSError | None:
    try:
        os.close(os.open(path, os.O_RDWR))
    except OSError as error:
        return error
    return None


def fetch_all(
    ask: Callable[[Any, Any], object], layout: str, blank: bytes = b""
) -> list[tuple[Any, ...]]:
    """For an API that is called once for the count, and again to fill in that many entries.

    `ask` takes the count, a `c_uint32`, and the buffer or None. Each entry starts as `blank`.
    """
    count, size = ctypes.c_uint32(), struct.calcsize(layout)
    ask(count, None)
    entries = ctypes.create_string_buffer(blank.ljust(size, b"\0") * count.value)
    if count.value:
        ask(count, entries)
    return list(struct.iter_unpack(layout, entries.raw[: size * count.value]))


def structure(layout: str, *values: int) -> ctypes.Array[ctypes.c_char]:
    """Zeroed beyond the given fields, and large enough for a driver to fill in the rest."""
    return ctypes.create_string_buffer(struct.pack(layout, *values), 1024)


def text(raw: bytes) -> str:
    """A C string."""
    return raw.partition(b"\0")[0].decode(errors="replace")


# By kernel driver, the libraries that reach its GPUs through their render nodes.
_RENDER_LIBRARIES = {
    "amdgpu": "vulkan_radeon|amdvlk|amdocl|MesaOpenCL|Rusticl",
    **dict.fromkeys(["i915", "xe"], "vulkan_intel|igdrcl|Rusticl"),
    **dict.fromkeys(["panfrost", "panthor"], "vulkan_panfrost|Rusticl"),
    **dict.fromkeys(["msm", "msm_dpu", "adreno"], "vulkan_freedreno|Rusticl"),
    "nouveau": "vulkan_nouveau|Rusticl",
    "asahi": "vulkan_asahi|Rusticl",
    "v3d": "vulkan_broadcom|Rusticl",
}


def unopenable_gpu(variable: str) -> Broken | None:
    """Finds a GPU that a loaded driver passes over, since this user may not open it.

    `variable` is the one that chooses among the drivers.
    """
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
    if kernel_driver not in _RENDER_LIBRARIES:
        return False
    with open("/proc/self/maps", errors="replace") as maps:
        return bool(
            re.search(f"/(lib)?({_RENDER_LIBRARIES[kernel_driver]})[^/]*$", maps.read(), re.M)
        )
