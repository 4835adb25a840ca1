"""Intel's GPUs, as Level Zero lists them and as PyTorch then chooses among them."""

import errno
import os
import re
import sys

from . import Absent, Broken, pci, wddm
from .native import hidden_by, is_expected, load_library, open_error, variables_set, with_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .native import Device

_LOADER = "ze_loader.dll" if sys.platform == "win32" else "libze_loader.so.1"
_DRIVERS = ("libze_intel_gpu.so.1", "libze_intel_gpu_legacy1.so.1")
_MASK, _SELECTOR = "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"
# The selector's grammar. SYCL reads a number with stoi, which ignores what follows it.
_BACKEND = r"\*|level_zero|opencl|cuda|hip|native_cpu|offload|host"
_NUMBER = r"\s*([+-]?[0-9]{1,9})(?![0-9])[^.]*"
_DEVICE = rf"gpu|cpu|fpga|host|(\*|{_NUMBER}(\.{_NUMBER})*)(\.\*)*"
_INTEL, _DISPLAY_CLASS = 0x8086, 3
# PCI device numbers, from devices_base.inl in Intel's compute runtime.
_MAX_SERIES = (0x0B69, 0x0B6E, 0x0BD0, *range(0x0BD4, 0x0BDC))
_FLEX_SERIES = (0x56C0, 0x56C1, 0x56C2)
_CRESCENT_ISLAND = range(0x674C, 0x6751)
_DATA_CENTRE = (*_MAX_SERIES, *_FLEX_SERIES, *_CRESCENT_ISLAND)
_TWO_TILES = (0x0B69, 0x0BD4, 0x0BD5, 0x0BD6, 0x0BD7, 0x0BD8)
_MOST_TILES = 4  # The driver has no room for more.
# By their first byte: DG1, Alchemist and Battlemage, and then Tiger Lake to Nova Lake.
_DISCRETE_FAMILIES = (0x49, 0x4F, 0x56, 0xE2)
_INTEGRATED_FAMILIES = (0x46, 0x4C, 0x64, 0x7D, 0x9A, 0xA7, 0xB0, 0xD7, 0xFD)


class _Card:
    """An Intel GPU that the kernel lists. Windows gives no address."""

    def __init__(self, model: int, address: str | None = None) -> None:
        self.model = model
        self.words = f"at {address}" if address else f"of model 0x{model:04X}"
        is_listed_as_discrete = model in _DATA_CENTRE or model >> 8 in _DISCRETE_FAMILIES
        # An integrated GPU is always at 00:02.
        self.is_discrete = ":00:02." not in address if address else is_listed_as_discrete
        is_integrated = bool(address) and not self.is_discrete
        self.is_known = is_listed_as_discrete or is_integrated or model >> 8 in _INTEGRATED_FAMILIES
        self.most_tiles = 1 + (model in _TWO_TILES) if self.is_known else _MOST_TILES


def probe() -> list[Device]:
    loader = load_library(_LOADER)
    if loader is None:
        raise _no_device(f"{_LOADER} is not installed", has_loader=False)
    from .level_zero import gpus_by_driver

    drivers = gpus_by_driver(loader)
    if not drivers:
        raise _no_device("Level Zero finds no GPU", has_loader=True)
    gpus = [gpu for own in drivers for gpu in own]
    _add_masks(gpus)
    selected = {id(gpus[index]) for index in _selected(len(gpus))}
    # PyTorch takes the discrete GPUs of one driver, and integrated ones only for want of any.
    for integrated in (False, True):
        for own in drivers:
            if chosen := [g for g in own if id(g) in selected and g["integrated"] == integrated]:
                return chosen
    raise hidden_by(_MASK, _SELECTOR)


def _add_masks(gpus: list[Device]) -> None:
    """The driver reads its mask as a set, and numbers discrete cards first, by PCI address."""
    if re.search(r"\d", os.environ.get(_SELECTOR, "")):  # Another mask would renumber these.
        for index, gpu in enumerate(gpus):
            gpu["mask"] = _SELECTOR, f"level_zero:{index}"
        return
    discrete_first = os.environ.get("ZE_ENABLE_PCI_ID_DEVICE_ORDER", "0") == "0"
    gpus = sorted(gpus, key=lambda g: (discrete_first and g["integrated"], g["identity"] or ""))
    entries = _mask_entries() or [(index,) for index in range(len(gpus))]
    # Two entries that name tiles may be one device, or none.
    if len(entries) == len(gpus) or all(len(entry) == 1 for entry in entries):
        for gpu, entry in zip(gpus, entries, strict=False):
            gpu["mask"] = _MASK, ".".join(map(str, entry))


def _mask_entries() -> list[tuple[int, ...]]:
    """Such as [(0,), (1, 0)] for "1.0,0"."""
    entries = (entry.strip().split(".") for entry in os.environ.get(_MASK, "").split(","))
    return sorted({tuple(map(int, parts)) for parts in entries if all(map(str.isdecimal, parts))})


def _selected(count: int) -> set[int]:
    """SYCL applies its selector above Level Zero. A part of a card counts as that card."""
    every = set(range(count))
    if _SELECTOR not in os.environ:
        return every
    entries = _selector_entries()
    selected = set(every) if entries and entries[0][0] else set()
    for discards, backend, card in entries:
        if backend in ("*", "level_zero"):
            named = every if card in ("*", "gpu") else every & {card}
            selected = selected - named if discards else selected | named
    return selected


def _selector_entries() -> list[tuple[bool, str, int | str]]:
    """Whether each discards, its backend, and its card. Raises where SYCL would throw."""
    malformed = Broken(
        f"{variables_set(_SELECTOR)} is malformed, or newer than we know; "
        "write it as 'level_zero:0', or unset it"
    )
    selector = os.environ[_SELECTOR].lower()
    if not selector:
        raise malformed
    entries: list[tuple[bool, str, int | str]] = []
    for term in filter(None, selector.split(";")):
        match = re.fullmatch(f"(!?)({_BACKEND}):([^:]+)", term)
        if not match:
            raise malformed
        for device in filter(None, match[3].split(",")):
            accepts_too_late = entries and entries[-1][0] and not match[1]
            if accepts_too_late or device.count(".") > 2 or not re.fullmatch(_DEVICE, device):
                raise malformed
            number = re.match(_NUMBER, device)
            card = int(number[1]) if number else device.partition(".")[0]
            entries.append((bool(match[1]), match[2], card))
    return entries


def _no_device(finding: str, *, has_loader: bool) -> Exception:
    """Level Zero has one answer for no GPU, a mask and a dead driver. The kernel tells which."""
    mask = os.environ.get(_MASK, "").strip()
    try:
        cards = _cards()
    except Broken:
        if mask == "-1":  # No answer would have given the tests a GPU.
            return hidden_by(_MASK)
        raise
    tiles = sum(card.most_tiles for card in cards)
    names_no_card = mask not in ("", "default") and all(e[0] >= tiles for e in _mask_entries())
    if cards and names_no_card:
        return hidden_by(_MASK)
    finding = with_variables(finding, _MASK)
    if not cards:
        return Absent(finding)

    # On Windows the loader comes with the driver.
    has_driver = has_loader and (sys.platform == "win32" or any(map(load_library, _DRIVERS)))
    # Most laptops have an Intel GPU that nobody computes on, so one sign is not enough.
    signs = (
        has_driver,
        any(card.is_discrete for card in cards),
        is_expected(),
        any(card.model in _DATA_CENTRE for card in cards),
    )
    hint = "check that the driver supports the GPU"
    if not has_driver:
        hint = "install Intel's compute runtime, with its Level Zero loader and driver"
    elif not wddm.is_in_use():
        hint += ", and that this user is in the render group"
    detail = f"{finding}, yet there is an Intel GPU {max(card.words for card in cards)}; {hint}"
    if sum(signs) >= 2:
        return Broken(detail)
    if unknown := [card.model for card in cards if not card.is_known]:
        detail += f"; we do not know model 0x{unknown[0]:04X}, so this may be a fault"
    return Absent(detail)


def _cards() -> list[_Card]:
    if wddm.is_in_use():
        return [_Card(model) for model in wddm.models(_INTEL)]
    found = (address for address in pci.addresses(_INTEL) if _is_gpu(address))
    return [_Card(pci.number(address, "device"), address) for address in found if _is_ours(address)]


def _is_gpu(address: str) -> bool:
    """A data-centre card need not call itself a display controller."""
    return (
        pci.number(address, "class") >> 16 == _DISPLAY_CLASS
        or pci.number(address, "device") in _DATA_CENTRE
        or pci.link_name(address, "driver") == "xe"
    )


def _is_ours(address: str) -> bool:
    """Not one that is set aside for a virtual machine, or withheld from this container."""
    if pci.link_name(address, "driver") == "vfio-pci":
        return False
    nodes = (node for node in pci.entries(f"{address}/drm") if node.startswith("renderD"))
    errors = (open_error(f"/dev/dri/{node}") for node in nodes)
    return not any(error and error.errno in (errno.ENOENT, errno.EPERM) for error in errors)
