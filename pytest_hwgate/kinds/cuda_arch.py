"""Which CUDA compute capabilities run which architectures and instructions."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..errors import InputError

ComputeVersion = tuple[int, int]

# A larger "major version" is an sm_ number in disguise: 90 for 9.0.
HIGHEST_MAJOR = 19
_FIRST_WITH_SUFFIX = {"a": (9, 0), "f": (10, 0)}
# Thor was 10.1 until CUDA 13, and was never a member of the 10.x family.
_RENUMBERED = {(10, 1): (11, 0)}

# Each feature is present wherever one of these architectures runs.
FEATURES = {
    "tensorcore": ("sm_70",),
    "bf16": ("sm_80",),
    "tf32": ("sm_80",),
    "cp_async": ("sm_80",),
    "fp8": ("sm_89",),
    "tma": ("sm_90",),
    "clusters": ("sm_90",),
    "wgmma": ("sm_90a",),
    "tcgen05": ("sm_100f", "sm_110f"),
    "tcgen05_int8": ("sm_100a", "sm_110a"),
    "fp4": ("sm_100",),
}


class Arch(NamedTuple):
    """What code is built for, such as sm_90a."""

    version: ComputeVersion
    suffix: str

    @classmethod
    def parse(cls, text: str) -> Arch:
        match = re.fullmatch(r"sm_?(\d\d?)(\d)([af]?)", text.strip().lower())
        if not match or int(match[1]) > HIGHEST_MAJOR:
            raise InputError(f"{text!r} is not a CUDA architecture such as 'sm_90a' or 'sm_100f'")
        arch = cls((int(match[1]), int(match[2])), match[3])
        first = cls(_FIRST_WITH_SUFFIX.get(arch.suffix, (0, 0)), arch.suffix)
        if arch.version < first.version:
            raise InputError(f"there is no {arch}: the {arch.suffix!r} suffix starts at {first}")
        return arch

    def __str__(self) -> str:
        return f"sm_{self.version[0]}{self.version[1]}{self.suffix}"

    def runs_on(self, device: ComputeVersion) -> bool:
        if not self.suffix:
            return device >= self.version  # Later devices compile its PTX when they load it.
        built = _RENUMBERED.get(self.version, self.version)
        device = _RENUMBERED.get(device, device)
        if self.suffix == "a":
            return device == built
        return device[0] == built[0] and device[1] >= built[1]


def features_of(device: ComputeVersion) -> frozenset[str]:
    return frozenset(
        feature
        for feature, archs in FEATURES.items()
        if any(Arch.parse(arch).runs_on(device) for arch in archs)
    )
