"""Puts queries into the record's form, and works out which tests a shared one reaches."""

import contextlib
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pytest

from ... import child_log
from ...errors import InputError
from ...reports.record import Question, SharedQuestion
from ...requirements.logic import Text
from ...requirements.vocabulary import Vocabulary
from ..gating.module_gates import is_the_projects, real_path
from ..gating.notes import Notebook, Query, SharedQuery

_NAME = re.compile(rb"def\s+\w+|\w+")  # A function that is named like a file does not name it.


def listen_to_children(config: pytest.Config, notebook: Notebook) -> Callable[[], None]:
    """Gives a function after which new processes no longer report their questions here."""
    log, patch = child_log.ChildLog(), pytest.MonkeyPatch()
    patch.setenv(child_log.VARIABLE, log.path)
    config.add_cleanup(log.close)
    config.add_cleanup(patch.undo)
    notebook.child_queries = lambda: [
        Query(None if text is None else Text(text), is_met, device=device)
        for text, is_met, device in log.take_new()
    ]
    return patch.undo


class Questions:
    """The questions of one process."""

    def __init__(self, config: pytest.Config, vocabulary: Vocabulary, notebook: Notebook) -> None:
        self._config, self._vocabulary, self._notebook = config, vocabulary, notebook
        self.of = cache(self._question)
        self._test_files: dict[Path, str] = {}  # With each one's id.
        self.shared: dict[SharedQuestion, SharedQuery] = {}
        self._confined: dict[Path, list[SharedQuestion]] = {}  # So far, to that file's tests.
        self._files_naming: dict[bytes, set[Path]] = {}
        self._searched: set[str] = set()
        self._modules_searched = 0

    def so_far(self) -> list[SharedQuestion]:
        self.take_new()
        return list(self.shared)

    def _question(self, query: Query) -> Question:
        text, repeatable = "a direct reading of the machine", False
        if query.requirement is not None:
            text = str(query.requirement)
            # The text cannot hold a where=, or a fact that is not registered.
            with contextlib.suppress(InputError):
                asked = self._vocabulary.requirement(query.requirement).canonical()
                text = str(asked)
                repeatable = self._vocabulary.requirement(text) == asked
        return Question(text, query.is_met, query.required, repeatable, bool(query.device))

    def take_new(self) -> list[SharedQuestion]:
        """The shared questions asked since the last call, and those that now reach every test."""
        self._notebook.hear_children()
        if len(self._test_files) < len(files := self._notebook.test_files):
            self._test_files = {real_path(path): nodeid for path, nodeid in files.items()}
        new = []
        for shared, line in self._notebook.take_shared().items():
            question = self._shared_question(shared, line)
            if question not in self.shared:
                self.shared[question] = shared
                new.append(question)
                if question.file:
                    self._confined.setdefault(real_path(shared.file), []).append(question)
        if self._confined and (new or len(sys.modules) != self._modules_searched):
            self._search_loaded_files()
            for file in list(filter(self._is_named_elsewhere, self._confined)):
                for question in self._confined.pop(file):
                    new.append(question._replace(file=""))
                    self.shared[new[-1]] = self.shared[question]
        return new

    def _shared_question(self, shared: SharedQuery, line: int) -> SharedQuestion:
        query = shared.query
        question = self.of(query._replace(required=query.required and not shared.on_import))
        if not shared.file:
            return SharedQuestion(question, "a child process")
        path, root = real_path(shared.file), real_path(self._config.rootpath)
        name = path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
        file = self._test_files.get(path, "")
        plugins = (getattr(one, "__file__", "") for one in self._config.pluginmanager.get_plugins())
        if file and (path.name == "__init__.py" or shared.file in plugins):
            file = ""  # --doctest-modules collects those too.
        return SharedQuestion(question, f"{name}:{line}", file, query.device)

    def _is_named_elsewhere(self, file: Path) -> bool:
        return bool(self._files_naming.get(os.fsencode(file.stem), set()) - {file})

    def _search_loaded_files(self) -> None:
        """Notes which of the project's loaded files hold the name of a test file."""
        self._modules_searched = len(sys.modules)
        names = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
        loaded = {file for own in names if isinstance(file := own.get("__file__"), str)}
        stems = {os.fsencode(file.stem) for file in self._test_files}
        root = self._config.rootpath
        folders = {str(folder) for folder in (root, real_path(root))}
        folders.update(str(file.parent) for file in self._test_files)
        prefixes = tuple(folders)
        new = loaded.union(map(str, self._test_files)) - self._searched
        self._searched |= new
        for path in {real_path(f) for f in new if f.endswith(".py") and f.startswith(prefixes)}:
            if (
                path in self._test_files
                or is_the_projects(path, root)
                or path.name == "conftest.py"
            ):
                with contextlib.suppress(OSError):
                    for stem in stems.intersection(_NAME.findall(path.read_bytes())):
                        self._files_naming.setdefault(stem, set()).add(path)
