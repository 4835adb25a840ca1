"""CUDA's architectures and instructions, and the gates that name them."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from ..errors import InputError
from ..hardware.kind import Archs, Attrs
from ..versions import release_matches

type ComputeVersion = tuple[int, int]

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
_NEWEST_MINORS = {9: 0, 10: 3, 11: 0, 12: 1}  # By major version, as far as that table was checked.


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


def features_in_doubt(device: ComputeVersion) -> list[str]:
    """Those that only some architectures have, where the device is newer than the table."""
    major, minor = _RENUMBERED.get(device, device)
    is_new_family = major > max(_NEWEST_MINORS)
    if not is_new_family and minor <= _NEWEST_MINORS.get(major, 9):
        return []
    return [
        feature
        for feature in FEATURES.keys() - features_of(device)
        if is_new_family or any(Arch.parse(arch).version[0] == major for arch in FEATURES[feature])
    ]


def has_kernels_for(device: ComputeVersion, code: str) -> bool:
    """`code` is as in nvcc's -gencode: sm_90 for machine code, and compute_90 for PTX."""
    try:
        arch = Arch.parse(code.replace("compute", "sm"))
    except InputError:  # A form that is newer than we are proves nothing.
        return True
    # Machine code serves the later cards of its own major version, as a family's does.
    return arch._replace(suffix=arch.suffix or "f" * code.startswith("sm")).runs_on(device)


class CudaArchs(Archs):
    """Specifiers such as ">=8.9", and architectures such as "sm_90a"."""

    def name(self, text: str) -> str:
        return str(Arch.parse(text))

    def patterns(self, kind: str, given: Sequence[object]) -> tuple[str, ...]:
        patterns = tuple(map(_pattern, given))
        ranges = [pattern for pattern in patterns if not pattern.startswith("sm")]
        versions = product(range(1, HIGHEST_MAJOR + 1), range(10))
        if len(ranges) > 1 and all(self.matches({"compute_version": v}, ranges) for v in versions):
            raise InputError(
                f"{' and '.join(map(repr, ranges))} are alternatives, which together admit every "
                f"device; to need all of them, write {','.join(ranges)!r}"
            )
        return patterns

    def describe(self, patterns: Sequence[str]) -> str:
        by_version = not patterns[0].startswith("sm")
        return ("compute capability " if by_version else "") + super().describe(patterns)

    def matches(self, device: Attrs, patterns: Sequence[str]) -> bool | None:
        version = device.get("compute_version")
        if version is None:
            return None
        return any(
            self.runs(device, pattern)
            if pattern.startswith("sm")
            else release_matches("{}.{}".format(*version), pattern)
            for pattern in patterns
        )

    def runs(self, device: Attrs, arch: str) -> bool | None:
        version = device.get("compute_version")
        return Arch.parse(arch).runs_on(version) if version else super().runs(device, arch)


def check_major(major: int, spell: str) -> None:
    """`spell` is a template for the likely meaning, with {0} and {1} for major and minor."""
    if major > HIGHEST_MAJOR:
        meant = divmod(major, 10)
        raise InputError(
            f"there is no compute capability {major}; "
            f"for {meant[0]}.{meant[1]}, write {spell.format(*meant)}"
        )


def _pattern(value: object) -> str:
    spelled = "".join(str(value).lower().split())
    if bare := re.fullmatch(r"(?:sm_?)?(\d{1,4})(?:\.(\d))?", spelled):
        major, minor = int(bare[1]), int(bare[2] or 0)
        if major > HIGHEST_MAJOR:
            major, minor = divmod(major, 10)
        suffixed = [f"'sm_{major}{minor}{suffix}'" for suffix in "af"[: (major > 8) + (major > 9)]]
        choices = [f"'>={major}.{minor}' (at least)", f"'=={major}.{minor}' (exactly)", *suffixed]
        raise InputError(f"{value!r} is ambiguous for CUDA; write {' or '.join(choices)}")
    if isinstance(value, str) and spelled.startswith("sm"):
        return str(Arch.parse(spelled))
    for clause in spelled.split(",") if isinstance(value, str) else [""]:
        match = re.fullmatch(r"([<>]=?|[=!]=|~=(?=.*\.))(\d{1,4})(\.\d|\.\*)?", clause)
        if not match or (match[3] == ".*" and match[1] not in ("==", "!=")):
            raise InputError(
                f"{value!r} is neither a compute capability specifier such as '>=8.9' "
                "nor an architecture such as 'sm_90a'"
            )
        check_major(int(match[2]), f"'{match[1]}{{0}}.{{1}}'")
    return spelled
