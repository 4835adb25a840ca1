"""ROCm, from HIP, which alone applies its masks. The kernel says why HIP has no device."""

import os
import sys

from . import Absent, Broken, Unavailable, kfd, wddm
from .hip import ROOT_VARIABLES, Hip
from .native import asks_for_no_gpu, first_entry, hidden_by, is_expected, masks, with_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .native import Device

_ROCR, _HIP, _CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
_AMD = 0x1002
_WINDOWS = sys.platform == "win32"


def probe() -> list[Device]:
    gpus = [] if wddm.is_in_use() else kfd.gpus()  # Windows and WSL2 have no KFD.
    asked_for = is_expected() or any(map(os.environ.get, ROOT_VARIABLES))
    try:
        hip = Hip()
    except Absent as missing:
        # Every Ryzen laptop has an AMD GPU, and most owners never meant to use ROCm.
        if any(gpu.is_instinct for gpu in gpus) or (asked_for and (gpus or _adapters())):
            raise Broken(f"there is an AMD GPU, but {missing}") from None
        if not all(gpu.is_known for gpu in gpus):
            raise Absent(
                f"{missing}, and we do not know whether this AMD GPU is made for ROCm; "
                "if it is, list rocm in --hw-targets"
            ) from None
        raise
    devices = [hip.describe(index) for index in range(hip.count())]
    # AMD's display driver for Windows brings a HIP that nobody chose.
    is_meant = asked_for or not _WINDOWS or hip.is_from_a_wheel
    if not devices:
        raise _explain_no_device(gpus, is_meant)
    if not is_meant and all(device["integrated"] for device in devices):
        raise Absent("the only AMD GPU is an integrated one; to use it, list rocm in --hw-targets")
    return [
        {**device, "mask": mask} for device, mask in zip(devices, _masks(len(devices)), strict=True)
    ]


def free_memory(identity: str) -> int:
    hip = Hip()
    matches = [index for index in range(hip.count()) if hip.pci_address(index) == identity]
    if len(matches) != 1:
        raise Broken(f"HIP lists {len(matches)} devices at this device's PCI address")
    return hip.free_memory(matches[0])


def _variables() -> list[str]:
    """The masks that are set and that HIP obeys, in the order in which it applies them."""
    inner = _HIP if _HIP in os.environ else _CUDA
    names = [inner] if _WINDOWS else [_ROCR, inner]  # Windows has no ROCr.
    return [name for name in names if name in os.environ]


def _masks(count: int) -> Sequence[tuple[str, str] | None]:
    own = masks([_HIP, *_variables()][-1], count)
    if not _WINDOWS:
        return own
    # There the mask is a set, so a UUID's place in it says nothing about its device's.
    if all(entry.isdecimal() for _, entry in own):
        return sorted(own, key=lambda mask: int(mask[1]))
    return [None] * count


def _is_switched_off() -> bool:
    return any(asks_for_no_gpu(first_entry(name)) for name in _variables())


def _adapters() -> list[int]:
    try:
        return wddm.models(_AMD)
    except Broken:
        if _is_switched_off():  # No answer would have given the tests a GPU.
            raise hidden_by(*_variables()) from None
        raise


def _explain_no_device(gpus: list[kfd.Gpu], is_meant: bool) -> Unavailable:
    usable: list[str | None] = [gpu.uuid for gpu in gpus if not gpu.access_error]
    if is_meant and not gpus:
        usable = [None for _ in _adapters()]  # Windows gives no UUID.
    if _is_switched_off() or (usable and not _masks_may_name_one_of(usable)):
        return hidden_by(*_variables())
    finding = with_variables("HIP has no device", *_variables())
    if not gpus and not usable:
        return Absent(finding)
    if error := None if usable else gpus[0].access_error:
        return Broken(
            f"{error.filename} does not open: {error.strerror}; "
            "check that this user is in the render and video groups"
        )
    return Broken(
        f"{finding}, yet the kernel lists an AMD GPU; "
        "see what rocminfo says, and whether this ROCm supports the card"
    )


def _masks_may_name_one_of(uuids: list[str | None]) -> bool:
    """Only a mask's first entry decides whether anything is left. In doubt, it names a GPU."""

    def names_one(entry: str, count: int) -> bool:
        if entry.isdecimal():
            return int(entry) < count
        return any(uuid is None or uuid.upper().startswith(entry.upper()) for uuid in uuids)

    count = len(uuids)
    for name in _variables():
        entries = os.environ[name].split(",")
        if not names_one(entries[0].strip(), count):
            return False
        count = min(count, len(entries))
    return True
