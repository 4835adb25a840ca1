"""The positional arguments of a CUDA gate: compute capabilities and architectures."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import product

from ..errors import InputError
from ..hardware.kind import Archs, Attrs
from ..versions import release_matches
from .cuda_arch import HIGHEST_MAJOR, Arch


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
