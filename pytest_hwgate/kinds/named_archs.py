"""Architectures that come from a fixed list of names."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from ..errors import unknown_name
from ..hardware.kind import Archs


class NamedArchs(Archs):
    """Refuses a gate that matches no name, since it would skip on every machine."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = tuple(names)

    def patterns(self, kind: str, given: Sequence[object]) -> tuple[str, ...]:
        patterns = super().patterns(kind, given)
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in self._names):
                raise unknown_name(f"{kind} architecture", pattern, self._names)
        return patterns
