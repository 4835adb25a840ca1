"""The PCI functions that the Linux kernel lists. A container sees all of its host's."""

import os

from . import Broken

_DEVICES = "/sys/bus/pci/devices"


def addresses(vendor: int) -> list[str]:
    """Such as "0000:00:02.0", in order. There are none where there is no sysfs."""
    return [address for address in entries("") if number(address, "vendor") == vendor]


def number(address: str, name: str) -> int:
    try:
        with open(f"{_DEVICES}/{address}/{name}") as file:
            return int(file.read(), 16)
    except (OSError, ValueError) as error:
        raise Broken(f"{_DEVICES}/{address}/{name} cannot be read: {error}") from None


def entries(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(f"{_DEVICES}/{folder}"))
    except FileNotFoundError:
        return []


def link_name(address: str, name: str) -> str | None:
    """What a link such as "driver" or "iommu_group" points to."""
    try:
        return os.path.basename(os.readlink(f"{_DEVICES}/{address}/{name}"))
    except FileNotFoundError:
        return None
