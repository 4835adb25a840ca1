"""CUDA, from the driver API: only the driver applies masks, ordering and MIG."""

import ctypes
import sys

from . import Absent, Broken, Hidden, Incomplete, Unavailable, nvml
from .native import asks_for_no_gpu, first_entry, hidden_by, load_driver, masks, open_error
from .nvml import MASK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .native import Device

# The unversioned libcuda.so can be the toolkit's link-time stub.
_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_STUB_LIBRARY, _NO_DEVICE = 34, 100
_HINTS = {
    101: f"check {MASK} for a repeated entry",
    802: "a system daemon, such as the fabric manager, is not running",
    803: "the kernel module and the driver library differ; reboot after a driver upgrade",
    804: "the forward-compatibility driver does not support this GPU; remove it from the path",
}
_INTEGRATED, _COMPUTE_MODE, _MAJOR, _MINOR = 18, 20, 75, 76
_COMPUTE_MODES = {0: "default", 1: "exclusive_thread", 2: "prohibited", 3: "exclusive_process"}
_LIMITS = {
    "max_threads_per_block": 1,
    "max_shared_memory_per_block": 8,
    "thread_warp_size": 10,
    "compute_units": 16,
}
_OPT_IN_SHARED_MEMORY = 97

free_memory = nvml.free_memory


def probe() -> Iterator[list[Any] | Hidden]:
    driver = load_driver(_LIBRARY)
    if driver is None:
        hint = "in a container, add 'compute' to NVIDIA_DRIVER_CAPABILITIES"
        raise _explain_no_driver(f"{_LIBRARY} is not installed", hint)
    code = driver.cuInit(0)
    if code == _STUB_LIBRARY:
        finding = f"{_LIBRARY} is the toolkit's stub, not a driver (cuInit gave 34)"
        hint = "take the toolkit's stubs folder off the library path"
        raise _explain_no_driver(finding, hint)
    count = 0
    if code != _NO_DEVICE:
        _check("cuInit", code)
        count = _query(driver, "cuDeviceGetCount")
    if count == 0:
        if asks_for_no_gpu(first_entry(MASK)):
            yield hidden_by(MASK)  # This answer stands if NVML crashes or hangs.
        hint = "check access to /dev/nvidia*, and that a GPU in MIG mode has an instance"
        raise nvml.explain_no_device("the driver has no device", hint, masked=True)

    version = _query(driver, "cuDriverGetVersion")
    shared = {
        "vendor": "nvidia",
        "type": "gpu",
        "version": f"{version // 1000}.{version % 1000 // 10}",
    }
    devices = [
        {**shared, **_describe(driver, _query(driver, "cuDeviceGet", index)), "mask": mask}
        for index, mask in enumerate(masks(MASK, count))
    ]
    for index, device in enumerate(devices):
        if device["compute_mode"] == "prohibited":
            raise Broken(
                f"device {index}, {device['name']}, is in prohibited compute mode; "
                f"change that with `nvidia-smi -c DEFAULT`, or leave the card out of {MASK}"
            )
    yield devices  # CUDA works without NVML, so this answer stands if NVML crashes or hangs.
    driver_version = nvml.driver_version()
    devices = [{**device, "driver_version": driver_version} for device in devices]
    yield devices
    if lost := nvml.lost_cards(count):
        yield Incomplete(devices, lost)


def _explain_no_driver(finding: str, hint: str) -> Unavailable:
    outcome = nvml.explain_no_device(finding, hint, masked=False)
    if not isinstance(outcome, Absent) or asks_for_no_gpu(first_entry(MASK)):
        return outcome
    # A container has the files of the cards that it was given, under their numbers on the host.
    for path in (f"/dev/nvidia{number}" for number in range(64)):
        if not open_error(path):
            return Broken(
                f"{finding}, yet {path} opens; put the driver's libraries on the library path, "
                f"or set {MASK}='' in a job that needs no GPU"
            )
    return outcome


def _describe(driver: ctypes.CDLL, handle: int) -> Device:
    def attribute(number: int) -> int:
        return _query(driver, "cuDeviceGetAttribute", number, handle)

    name = ctypes.create_string_buffer(256)
    _check("cuDeviceGetName", driver.cuDeviceGetName(name, len(name), handle))
    memory = ctypes.c_size_t()
    _check("cuDeviceTotalMem_v2", driver.cuDeviceTotalMem_v2(ctypes.byref(memory), handle))
    uuid = ctypes.create_string_buffer(16)
    # Only the newer call tells the MIG instances of one card apart.
    get_uuid = getattr(driver, "cuDeviceGetUuid_v2", None) or getattr(
        driver, "cuDeviceGetUuid", None
    )
    has_uuid = get_uuid is not None and get_uuid(uuid, handle) == 0
    return {
        "name": name.value.decode(errors="replace"),
        "compute_version": [attribute(_MAJOR), attribute(_MINOR)],
        "total_memory": memory.value or None,
        **{key: attribute(number) or None for key, number in _LIMITS.items()},
        "max_shared_memory_per_block_optin": attribute(_OPT_IN_SHARED_MEMORY) or None,
        "integrated": bool(attribute(_INTEGRATED)),
        "compute_mode": _COMPUTE_MODES.get(attribute(_COMPUTE_MODE)),
        "identity": uuid.raw.hex() if has_uuid else None,
    }


def _query(driver: ctypes.CDLL, function: str, *args: int) -> int:
    value = ctypes.c_int()
    _check(function, getattr(driver, function)(ctypes.byref(value), *args))
    return value.value


def _check(function: str, code: int) -> None:
    if code:
        hint = _HINTS.get(code, "see what nvidia-smi and the kernel log say")
        raise Broken(f"{function} failed with code {code}: {hint}")
