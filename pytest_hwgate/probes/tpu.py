"""Google's TPUs, from sysfs. A chip serves one process, so the probe never opens one."""

from __future__ import annotations

import os

from . import Absent, Broken, pci
from .native import hidden_by, is_expected, variables_set

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .native import Device

_GOOGLE = 0x1AE0
_GENERATIONS = {0x27: "v3", 0x5E: "v4", 0x62: "v5p", 0x63: "v5e", 0x6F: "v6e", 0x76: "7x"}
_V2_SUBSYSTEM = 0x4E  # v2 has the device number of v3.
_STORAGE_NETWORK_DISPLAY = (1, 2, 3)  # The classes of Google's other PCI devices.
_MASKS = ("TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES")


def probe() -> list[Device]:
    # A 7x chip is two functions of one PCI device. The first speaks for both.
    chips = {
        address.rpartition(".")[0]: address
        for address in reversed(pci.addresses(_GOOGLE))
        if _is_tpu(address)
    }
    if not chips:
        raise Absent("no TPU is on the PCI bus")
    files = {_device_file(address): address for address in chips.values()}
    ours = [file for file in files if os.access(file, os.F_OK)]
    if not ours:
        finding = f"the host has a TPU, but {min(files)} is not here; pass it to the container"
        raise Broken(finding) if is_expected() else Absent(finding)
    ours.sort(key=lambda file: (len(file), file))
    devices = []
    for index, mask in _visible(len(ours)):
        if not os.access(ours[index], os.R_OK | os.W_OK):
            raise Broken(f"this user may not read and write {ours[index]}")
        address = files[ours[index]]
        devices.append({"arch": _generation(address), "identity": address, "mask": mask})
    return devices


def _generation(address: str) -> str | None:
    generation = _GENERATIONS.get(pci.number(address, "device"))
    is_v2 = generation == "v3" and pci.number(address, "subsystem_device") == _V2_SUBSYSTEM
    return "v2" if is_v2 else generation


def _is_tpu(address: str) -> bool:
    """A generation newer than the table is known by being handed to user space."""
    return _generation(address) is not None or (
        pci.link_name(address, "driver") == "vfio-pci"
        and pci.number(address, "class") >> 16 not in _STORAGE_NETWORK_DISPLAY
    )


def _device_file(address: str) -> str:
    driver = pci.link_name(address, "driver")
    if driver is None:
        raise Broken(f"the TPU at {address} has no kernel driver; see the kernel log")
    if driver == "vfio-pci":
        return f"/dev/vfio/{pci.link_name(address, 'iommu_group')}"
    # Up to v4, the driver numbers the chips itself.
    tpus = [other for other in pci.addresses(_GOOGLE) if _is_tpu(other)]
    return f"/dev/accel{tpus.index(address)}"


def _visible(count: int) -> list[tuple[int, tuple[str, str]]]:
    """The index and the mask of each chip that the caller's mask leaves."""
    variable = next((name for name in _MASKS if os.environ.get(name, "").strip()), None)
    if variable is None:
        return [(index, (_MASKS[0], str(index))) for index in range(count)]
    try:
        indices = dict.fromkeys(int(entry) for entry in os.environ[variable].split(","))
    except ValueError:
        raise Broken(f"{variables_set(variable)} is not a list of chip numbers") from None
    visible = [(index, (variable, str(index))) for index in indices if 0 <= index < count]
    if not visible:
        raise hidden_by(variable)
    return visible
