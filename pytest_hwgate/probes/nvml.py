"""What NVML adds to the answers of NVIDIA's drivers. It ignores masks, and is often missing."""

import errno
import itertools
import os
import sys

from . import Absent, Broken, Unavailable
from .native import asks_for_no_gpu, first_entry, hidden_by, load_driver, open_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

MASK = "CUDA_VISIBLE_DEVICES"
_NOT_SUPPORTED, _NOT_FOUND, _LIBRARY_NOT_FOUND = 3, 6, 12
_NO_GPU = (9, 28)  # The kernel module is not loaded; it is, and has no GPU.
# Why NVML gives no handle for a GPU that it counts. A cgroup's refusal is another code.
_LOSSES = {
    8: "has too little power",
    11: "has an interrupt fault",
    15: "has fallen off the bus",
    16: "needs a reset",
    999: "does not answer",
}
_HINTS = {
    15: "a GPU has fallen off the bus",
    18: "the kernel module and the driver library differ; reboot after a driver upgrade",
    999: "if this is a container, it may have lost its GPU and need a restart",
}


def _start() -> Any:
    """pynvml, or None if NVML is not installed. Raises Absent if NVML says there is no GPU."""
    # Most machines have no NVML, and importing pynvml would double their probe's time.
    if sys.platform == "linux" and load_driver("libnvidia-ml.so.1") is None:
        return None
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value == _LIBRARY_NOT_FOUND:
            return None
        if error.value in _NO_GPU:
            raise Absent("NVML finds no GPU") from None
        hint = _HINTS.get(error.value, "see what nvidia-smi says")
        raise Broken(f"nvmlInit failed with code {error.value}: {hint}") from None
    return pynvml


def explain_no_device(finding: str, hint: str, *, masked: bool) -> Unavailable:
    """Why a driver shows no GPU. `masked` says that it got as far as applying the mask."""
    entry = first_entry(MASK) if masked else None
    try:
        pynvml = _start()
    except Absent:
        return Absent(finding)
    except Broken as fault:
        return hidden_by(MASK) if asks_for_no_gpu(entry) else Broken(f"{finding}, and {fault}")
    if pynvml is None:
        return hidden_by(MASK) if asks_for_no_gpu(entry) else Absent(finding)
    count = pynvml.nvmlDeviceGetCount()
    if count == 0:
        return Absent(finding)
    if entry is None:
        # NVML also counts the GPUs that a cgroup keeps from us, as Slurm's does from a CPU job.
        errors = (open_error(f"/dev/nvidia{number}") for number in range(count))
        if all(error and error.errno == errno.EPERM for error in errors):
            return Absent(f"{finding}, and this process was given none of the host's GPUs")
    elif not _may_name_a_gpu(pynvml, entry, count):
        return hidden_by(MASK)
    return Broken(f"{finding}, yet NVML lists {count} GPU{'s' * (count > 1)}; {hint}")


def _may_name_a_gpu(pynvml: Any, entry: str, count: int) -> bool:
    if not entry.upper().startswith("GPU-"):
        return _may_be_a_card(entry, count)
    try:
        return any(uuid.upper().startswith(entry.upper()) for uuid, _ in _handles(pynvml))
    except pynvml.NVMLError:
        return True


def _handles(pynvml: Any) -> Iterator[tuple[str, Any]]:
    """Each card and MIG instance with its UUID. The error of any that failed is raised last."""
    failure = None
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            card = pynvml.nvmlDeviceGetHandleByIndex(index)
            yield pynvml.nvmlDeviceGetUUID(card), card
            for slot in range(_optional(pynvml, "nvmlDeviceGetMaxMigDeviceCount", card) or 0):
                if part := _optional(pynvml, "nvmlDeviceGetMigDeviceHandleByIndex", card, slot):
                    yield pynvml.nvmlDeviceGetUUID(part), part
        except pynvml.NVMLError as error:
            failure = error
    if failure:
        raise failure


def _optional(pynvml: Any, function: str, *args: Any) -> Any:
    try:
        return getattr(pynvml, function)(*args)
    except pynvml.NVMLError as error:
        if error.value in (_NOT_SUPPORTED, _NOT_FOUND):
            return None
        raise


def lost_cards(listed: int) -> list[str]:
    """What became of the cards that should be visible beyond the `listed` ones that work."""
    try:
        pynvml = _start()
        total = pynvml.nvmlDeviceGetCount()
    except Exception:  # CUDA works without it.
        return []
    entries = os.environ[MASK].split(",") if MASK in os.environ else map(str, range(total))
    named = itertools.takewhile(lambda entry: _may_be_a_card(entry, total), map(str.strip, entries))
    missing = min(total, len({*named})) - listed
    losses = []
    for index in range(total if missing > 0 else 0):
        try:
            pynvml.nvmlDeviceGetHandleByIndex(index)
        except pynvml.NVMLError as error:
            if error.value in _LOSSES:
                losses.append(f"nvidia-smi's GPU {index} {_LOSSES[error.value]}")
    return losses[:missing]


def _may_be_a_card(entry: str, count: int) -> bool:
    return int(entry) < count if entry.isdecimal() else entry.upper().startswith(("GPU-", "MIG-"))


def driver_version() -> str | None:
    try:
        return str(_start().nvmlSystemGetDriverVersion())
    except Exception:  # CUDA works without it, and a gate on it then says that it is unknown.
        return None


def free_memory(identity: str | None) -> int | None:
    try:
        pynvml = _start()
    except Absent:
        return None
    if pynvml is None:
        return None
    # NVML orders cards its own way, and its look-up by UUID fails for all if any one is lost.
    for uuid, handle in _handles(pynvml):
        if uuid[4:].replace("-", "") == identity:
            memory = _optional(pynvml, "nvmlDeviceGetMemoryInfo", handle)
            return None if memory is None else int(memory.free)
    return None
