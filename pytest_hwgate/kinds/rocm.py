"""AMD GPUs."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from ..errors import InputError
from ..hardware.kind import (
    SCALAR_TYPES,
    TENSOR_TYPES,
    Archs,
    Attrs,
    Kind,
    Mask,
    Profile,
    limits,
    rotate_masks,
)

MASKS = _ROCR, _HIP, _CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
_LIMITS = limits(1024, 65536, 64)

# Beyond bf16, which every ROCm GPU has. From PyTorch's test helpers, and from AMD's "Data types
# and precision support". A new member of a family has what the family has.
_FAMILIES_WITH = {
    "fp8": ("gfx94?", "gfx95?", "gfx117?", "gfx12??"),
    "fp4": ("gfx95?", "gfx125?"),
    "tf32": ("gfx94?", "gfx95?"),
}
# Only these are known to lack the rest. No wildcard, since it would speak for the next one too.
_KNOWN = (
    *("gfx90[024689ac]", "gfx94[0-2]", "gfx950", "gfx101[0-3]", "gfx103[0-6]"),
    *("gfx110[0-3]", "gfx115[0-3]", "gfx117[01]", "gfx120[01]", "gfx1250"),
)

# As HIP gives them: name, architecture, memory, compute units (pairs on RDNA), wavefront size.
_CARDS = {
    "mi250x": ("AMD Instinct MI250X", "gfx90a", 68702699520, 110, 64),
    "mi300x": ("AMD Instinct MI300X", "gfx942", 206141652992, 304, 64),
    "rx7900xtx": ("Radeon RX 7900 XTX", "gfx1100", 25753026560, 48, 32),
}


class RocmArchs(Archs):
    """Names such as gfx942, and globs over them. A gate on gfx1250 takes gfx1250-strict too."""

    def name(self, text: str) -> str:
        name = super().name(text)
        if not re.match(r"gfx[0-9a-f]{3,}([:-]|$)", name):
            raise InputError(f"{text!r} is not a ROCm architecture such as 'gfx942'")
        return name

    def patterns(self, kind: str, given: Sequence[object]) -> tuple[str, ...]:
        patterns = super().patterns(kind, given)
        for one in patterns:
            if not re.fullmatch(r"gfx([0-9a-f]{3,4}(-strict)?|[0-9a-f]*[*?\[].*)", one):
                raise InputError(f"{one!r} is not a ROCm architecture such as 'gfx942' or 'gfx94*'")
        return patterns

    def matches(self, device: Attrs, patterns: Sequence[str]) -> bool | None:
        matches = super().matches(device, patterns)
        return matches if matches is None else matches or _is_one_of(device, patterns)


def _is_one_of(device: Attrs, patterns: Sequence[str]) -> bool:
    """Without a stepping such as -strict, or settings such as :xnack-."""
    arch = re.split("[:-]", device.get("arch") or "")[0]
    return any(fnmatchcase(arch, pattern) for pattern in patterns)


def _profile(name: str) -> Profile:
    keys = ("name", "arch", "total_memory", "compute_units", "thread_warp_size")
    card = dict(zip(keys, _CARDS[name], strict=True))
    return Profile({"type": "gpu", "vendor": "amd", "integrated": False, **_LIMITS, **card})


def _known_features(device: Attrs) -> dict[str, bool]:
    known = dict.fromkeys((*SCALAR_TYPES, "bf16"), True)
    for feature, families in _FAMILIES_WITH.items():
        if (has := _is_one_of(device, families)) or _is_one_of(device, _KNOWN):
            known[feature] = has
    return known


def twin_masks(variables: dict[str, str]) -> dict[str, str]:
    """Keeps HIP's and CUDA's lists alike if the user set them alike. vLLM insists on that."""
    hip, cuda = (os.environ.get(name, "").replace(" ", "") for name in (_HIP, _CUDA))
    changed = variables.get(_HIP) or variables.get(_CUDA)
    return {_HIP: changed, _CUDA: changed} if changed and hip and hip == cuda else variables


def _spread(masks: Sequence[Mask], turn: int, taken: Mapping[str, str]) -> dict[str, str]:
    """HIP follows CUDA's list unless it has one of its own."""
    if sys.platform == "win32":  # There the mask is a set, so a worker loses the earlier cards.
        masks, turn = masks[turn % len(masks) :], 0
    variables = rotate_masks(masks, turn, taken)
    if _CUDA not in taken:
        return twin_masks(variables)
    if _ROCR in variables:
        return {**variables, _HIP: ",".join(map(str, range(len(masks))))}
    return {_HIP: variables[masks[0][0]]}


def _absence() -> str | None:
    from ..probes import kfd, wddm

    has_no_driver = not wddm.is_in_use() and kfd.is_missing()
    return "the amdgpu driver's KFD topology is not there" if has_no_driver else None


KIND = Kind(
    "rocm",
    "ROCm",
    "pytest_hwgate.probes.rocm:probe",
    absence=_absence,
    free_memory="pytest_hwgate.probes.rocm:free_memory",
    defaults=_LIMITS,
    variables=(*MASKS, "HSA_", "ROCM_PATH", "HIP_PATH", "GPU_MAX_HEAP_SIZE"),
    always_gpu=True,
    accelerator=True,
    default_gpu=True,
    frameworks={"torch": "cuda:{index}", "jax": "rocm"},
    archs=RocmArchs(),
    features=(*TENSOR_TYPES, *SCALAR_TYPES),
    known_features=_known_features,
    spread=_spread,
    profiles={name: _profile(name) for name in _CARDS},
)
