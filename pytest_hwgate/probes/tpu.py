"""Google's TPUs, from sysfs. A chip serves one process, so the probe never opens one."""

import os
import stat

from . import Absent, Broken, pci
from .native import hidden_by, is_expected, variables_set

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .native import Device

_GOOGLE = 0x1AE0
_GENERATIONS = {
    0x27: "v3",
    0x5E: "v4",
    0x62: "v5p",
    0x63: "v5e",
    0x6F: "v6e",
    0x76: "7x",
    0x83: "8i",
    0x7C: "8t",
}
_V2_SUBSYSTEM = 0x4E  # v2 has the device number of v3.
_STORAGE_NETWORK_DISPLAY = (1, 2, 3)  # The classes of Google's other PCI devices.
_MASKS = ("TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES")


def probe() -> list[Device]:
    # Each core of a 7x chip is a function of one PCI device. The first speaks for the chip.
    cores = list(filter(_is_tpu, pci.addresses(_GOOGLE)))
    chips = {address.rpartition(".")[0]: address for address in reversed(cores)}
    if not chips:
        raise Absent("no TPU is on the PCI bus")
    files = {_device_file(address): address for address in chips.values()}
    ours = list(filter(_is_handed_over, files))
    if not ours:
        finding = f"the host has a TPU, but {min(files)} is not here; pass it to the container"
        raise Broken(finding) if is_expected() else Absent(finding)
    ours.sort(key=lambda file: (len(file), file))
    devices = []
    for index, mask in _visible(len(ours), len(cores) // len(chips)):
        if not os.access(ours[index], os.R_OK | os.W_OK):
            raise Broken(f"this user may not read and write {ours[index]}")
        address = files[ours[index]]
        devices.append({"arch": _generation(address), "identity": address, "mask": mask})
    return devices


def _is_handed_over(file: str) -> bool:
    """A sandbox leaves a regular file in place of a chip that it withholds."""
    return os.access(file, os.F_OK) and stat.S_ISCHR(os.stat(file).st_mode)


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


def _visible(count: int, cores_per_chip: int) -> list[tuple[int, tuple[str, str]]]:
    """The index and the mask of each chip that the caller's mask leaves."""
    variable = next((name for name in _MASKS if os.environ.get(name, "").strip()), None)
    if variable is None:
        return [(index, (_MASKS[0], str(index))) for index in range(count)]
    try:
        indices = dict.fromkeys(int(entry) for entry in os.environ[variable].split(","))
    except ValueError:
        raise Broken(f"{variables_set(variable)} is not a list of chip numbers") from None
    per_chip = cores_per_chip if variable == "TPU_VISIBLE_DEVICES" else 1
    entries: dict[int, list[str]] = {}
    for index in indices:
        if 0 <= index < count * per_chip:
            entries.setdefault(index // per_chip, []).append(str(index))
    if not entries:
        raise hidden_by(variable)
    return [(chip, (variable, ",".join(own))) for chip, own in entries.items()]
