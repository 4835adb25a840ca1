"""A `hw.require` at the top of a file gates that file's tests, and those of its importers."""

import ast
import contextlib
import os
import re
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import pytest

from ...requirements.logic import NO_REQUIREMENT, Requirement, all_of
from .notes import NOTES, Notebook

_FOLDER_FILES = ("conftest.py", "__init__.py")
# An indented import may be conditional, and then a skip of it may have been caught.
_UNCONDITIONAL_IMPORT = re.compile(rb"^(?:import|from) (?:\\\r?\n|[^\n(#])*(?:\([^)]*\))?", re.M)


class ModuleGates:
    """Works out what each file inherits from imports, which Python runs for one importer only."""

    def __init__(self, notebook: Notebook) -> None:
        self._required = notebook.required_on_import
        self._real_paths: dict[Path, str] = {}
        self._imports_of = cache(self._imports)
        self.of = cache(self._inherited_by)

    def _inherited_by(self, parent: pytest.Collector) -> Requirement:
        """What was required and met in the collector's file, its conftests and their imports."""
        notes = (node.stash.get(NOTES, None) for node in parent.listchain())
        queries = (query for one in notes if one for query in one.queries if query.is_met)
        met = [one.requirement for one in queries if one.required and one.requirement is not None]
        if self._required:
            if len(self._real_paths) < len(self._required):
                self._real_paths = {real_path(file): file for file in self._required}
            for file in self._reachable_from(real_path(parent.path), parent.config.rootpath):
                met += self._required[self._real_paths[file]] if file in self._real_paths else []
        distinct = {str(one): one for one in met}.values()
        return all_of(distinct) if distinct else NO_REQUIREMENT

    def _reachable_from(self, path: Path, root: Path) -> list[Path]:
        above = (folder / name for folder in reversed(path.parents) for name in _FOLDER_FILES)
        files = [*filter(os.path.isfile, above), path]
        seen = set(files)
        for file in files:
            new = [one for one in self._imports_of(file, root) if one not in seen]
            seen.update(new)
            files += new
        return files

    def _imports(self, file: Path, root: Path) -> list[Path]:
        """The project's files that this one imports, whatever the machine."""
        found: list[Path] = []
        with contextlib.suppress(OSError):
            for statement in _UNCONDITIONAL_IMPORT.findall(file.read_bytes()):
                with contextlib.suppress(SyntaxError, ValueError):  # A line of a docstring.
                    found += _files_of(ast.parse(statement).body[0], file)
        return [
            one
            for one in dict.fromkeys(found)
            if one in self._real_paths or is_the_projects(one, root)
        ]


def _files_of(statement: ast.stmt, importer: Path) -> Iterator[Path]:
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return
    package, level = getattr(statement, "module", None), getattr(statement, "level", 0)
    for alias in statement.names:
        parts = [*(package.split(".") if package else ()), *alias.name.split(".")]
        for depth in range(1, len(parts) + 1):
            if level:
                stem = importer.joinpath(*[".."] * level, *parts[:depth])
                candidates = map(real_path, (f"{stem}.py", stem / "__init__.py"))
                yield from filter(os.path.isfile, candidates)
            elif file := _loaded_file(".".join(parts[:depth])):
                yield real_path(file)


def _loaded_file(name: str) -> str | None:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return file if isinstance(file, str) and file.endswith(".py") else None


_PACKAGE = Path(os.path.realpath(__file__)).parents[2]


@lru_cache(maxsize=4096)
def real_path(file: str | Path) -> Path:
    return Path(os.path.realpath(file))


def is_the_projects(file: Path, root: Path) -> bool:
    """Whether the file is in the project's folder, and not in a virtual environment there."""
    root = real_path(root)
    if not file.is_relative_to(root) or file.is_relative_to(_PACKAGE):
        return False
    return {"site-packages", "dist-packages"}.isdisjoint(file.relative_to(root).parts)
