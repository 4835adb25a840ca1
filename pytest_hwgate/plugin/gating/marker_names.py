"""Which marker names are ours."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any

import pytest

from ... import kinds
from ...errors import unknown_name
from ...settings import Settings

if TYPE_CHECKING:
    from ...registry import Registry

# No project that has not heard of us would choose these.
_ALWAYS_OURS = ("requires_hw", "xfail_hw", "hw_exclusive", "hw_torch_device")
# The other methods of `Markers`, and the atoms other than kinds that have a marker.
_GATES = (
    *("requires_cuda_compute_version", "requires_multi_gpu", "requires_nvcc_version"),
    *("parametrize_targets", "exclude_targets", "known_failing_targets"),
    *("requires_gpu", "requires_accelerator", "requires_module"),
)


class MarkerNames:
    """A gating marker that the project declares itself is the project's, and we do not read it."""

    def __init__(
        self, config: pytest.Config, settings: Settings, registry: Registry | None
    ) -> None:
        """There is a registry if the project has added kinds or facts."""
        self._config = config
        added = [f"requires_{name}" for name in registry.added] if registry else []
        gates = {*_ALWAYS_OURS, *_GATES, *(f"requires_{n}" for n in kinds.MARKER_NAMES), *added}
        implied = {"gpu", *(registry.kinds if registry else kinds.NAMES)}
        known = gates | implied
        ignored: set[str] = settings.read("ignore_markers", lambda text: _read(text, known), set())
        self._always_ours = {*_ALWAYS_OURS, *added}
        self._our_lines: set[str] = set()
        self.gates = gates - ignored
        self.implied = implied - ignored
        self.theirs: set[str] = set()
        self.leave_declared_to_the_project()

    def declare(self, describe: Callable[[str], str] = "{}: pytest-hwgate's".format) -> None:
        for name in sorted(self.gates) + sorted(self.implied):
            self._our_lines.add(line := describe(name))
            self._config.addinivalue_line("markers", line)

    def leave_declared_to_the_project(self) -> None:
        lines = set(self._config.getini("markers")) - self._our_lines
        declared = {line.partition(":")[0].partition("(")[0].strip() for line in lines}
        self.theirs |= (declared & self.gates) - self._always_ours
        self.gates -= self.theirs


def marks_named(names: Container[str], node: Any) -> list[pytest.Mark]:
    """Closest first, as `iter_markers` gives them, but several times faster."""
    marks = []
    while node is not None:
        for mark in node.own_markers:
            if mark.name in names:
                marks.append(mark)
        node = node.parent
    return marks


def _read(text: str, known: set[str]) -> set[str]:
    spellings = {name.lower(): name for name in known}
    names = text.lower().replace(",", " ").replace(";", " ").split()
    for name in set(names) - spellings.keys():
        raise unknown_name("marker", name, sorted(known))
    return {spellings[name] for name in names}
