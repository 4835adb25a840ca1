"""Refuses `--hw-json PATH`, without "=", where pytest would take PATH for a test path.

pytest looks for its ini file before it knows our options. If PATH exists by then, the search
starts from there, and the project's settings can be lost without a word.
"""

from __future__ import annotations

import os
import shlex
from itertools import pairwise
from pathlib import Path

import pytest

from ..errors import InputError
from ..settings import SETTINGS

_INI_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py")


def check_path_options(config: pytest.Config) -> None:
    if config.getoption("inifilename"):
        return
    start = config.invocation_params.dir
    words = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *config.invocation_params.args]
    for option, value in pairwise(map(str, words)):
        setting = SETTINGS.get(option.removeprefix("--hw-").replace("-", "_"))
        if not (option.startswith("--hw-") and setting and setting.argument):
            continue
        path = Path(os.path.abspath(start / value))
        will_exist = setting.argument == "PATH" or os.path.exists(path)
        if will_exist and not _leads_to_the_same_ini(path, start, config.rootpath):
            raise InputError(
                f"pytest can take {value} for a test path, and then lose its ini file; "
                f"write {option}={value}"
            )


def _leads_to_the_same_ini(path: Path, start: Path, root: Path) -> bool:
    if not (path.is_relative_to(start) and path.is_relative_to(root)):
        return False
    below = [folder for folder in (path, *path.parents) if start in folder.parents]
    names = [*_INI_FILES, *(f".{name}" for name in _INI_FILES[:2])]
    return not any(os.path.isfile(folder / name) for folder in below for name in names)
