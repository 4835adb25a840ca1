"""Which marker names are ours."""

from collections.abc import Callable, Container
from typing import TYPE_CHECKING, Any

import pytest

from ...errors import unknown_name
from ...names import KINDS, MARKERS, UNMISTAKABLE_MARKERS
from ...settings import Settings

if TYPE_CHECKING:
    from ...registry import Registry


class MarkerNames:
    """The marker names that we read and add. One that the project declares is its own."""

    def __init__(
        self, config: pytest.Config, settings: Settings, registry: Registry | None
    ) -> None:
        """There is a registry if the project has added kinds or facts."""
        self._config = config
        added = [f"requires_{name}" for name in registry.added] if registry else []
        gates = {*MARKERS, *added}
        if registry and (framework := registry.frameworks.get(settings.framework or "")):
            from ...requirements.vocabulary import host_backends

            gates |= {f"requires_{name}" for name in host_backends(framework.backends)}
        implied = {"gpu", *(registry.kinds if registry else KINDS)}
        known = gates | implied
        ignored: set[str] = settings.read("ignore_markers", lambda text: _read(text, known), set())
        self._always_ours = {*UNMISTAKABLE_MARKERS, *added}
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
    """The node's marks of these names, closest first. Several times faster than `iter_markers`."""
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
