"""Declares the options, and resolves and checks them."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..errors import InputError
from ..settings import SETTINGS, Settings, look_up, nearest_setting
from .pytest_internals import ini_as_written

if TYPE_CHECKING:
    from ..registry import Registry

_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?:^|\s+)#.*""")


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("hwgate", "hardware-gated test selection")
    for name, setting in SETTINGS.items():
        if setting.has_option:
            how: dict[str, Any] = {"action": "store_true"}
            if setting.argument:
                how = {"action": "append" if setting.is_list else "store"}
                how["metavar"] = setting.argument
            option = f"--hw-{name.replace('_', '-')}"
            group.addoption(option, default=None, help=setting.help, **how)
        if not setting.option_only:
            ini_type: Any = "string" if setting.argument else "bool"
            if setting.argument == "SECONDS" and pytest.version_tuple >= (9,):
                ini_type = "float"  # pytest 9 checks the types of TOML values.
            ini_type = "linelist" if setting.is_list else ini_type
            parser.addini(f"hwgate_{name}", setting.help, ini_type, default=None)


def check_ini_keys(config: pytest.Config) -> None:
    """pytest only warns of a key that it does not know, and a misspelt guard guards nothing."""
    for key in ini_as_written(config):
        if ours := re.match("(pytest[_-])?hw[_-]?gate[_-]|hw-", key, re.I):
            name = key[ours.end() :].lower().replace("-", "_")
            if key == f"hwgate_{name}" and name in SETTINGS and not SETTINGS[name].option_only:
                continue
            try:
                config.getini(key)  # The project may have declared it.
            except ValueError:
                near = nearest_setting(name)
                hint = f"; did you mean hwgate_{near}?" if near else ""
                case = " Ini keys are in lower case." if key != key.lower() else ""
                raise InputError(f"the ini key {key} is no setting{hint or '.'}{case}") from None


class Configuration:
    """The settings, and the kinds and facts of the conftests that have been loaded."""

    def __init__(self, config: pytest.Config, options: object) -> None:
        def ini(name: str) -> object:
            try:
                value = config.getini(key := f"hwgate_{name}")
            except (TypeError, ValueError, pytest.UsageError) as error:
                # pytest refuses a number or a flag that has quotes or a comment.
                if not isinstance(value := ini_as_written(config).get(key), str):
                    raise InputError(f"the ini key {key}: {error}") from None
            if config.inipath and config.inipath.suffix == ".toml":
                return value
            lines = value if isinstance(value, list) else [value]
            lines = [_COMMENT.sub(r"\1", one) if isinstance(one, str) else one for one in lines]
            return lines if isinstance(value, list) else lines[0]

        self.settings = Settings(look_up(lambda name: getattr(options, f"hw_{name}", None), ini))
        self._root = config.rootpath
        self._registry: Registry | None = None
        self._hook = config.hook.pytest_hwgate_register
        self._called = {impl.plugin_name for impl in self._hook.get_hookimpls()}

    def registry(self) -> Registry:
        from ..registry import Registry

        self._registry = self._registry or Registry(self._root)
        return self._registry

    def call_register_hooks(self) -> Registry | None:
        """Gives the registry, if any plugin has such a hook."""
        if not self._called:
            return None
        try:
            self._hook(registry=self.registry())
            return self.registry()
        except InputError as error:
            raise InputError(f"pytest_hwgate_register: {error}") from None

    def missed_plugins(self) -> set[str]:
        """Those that register names, and were loaded after this was read."""
        return {impl.plugin_name for impl in self._hook.get_hookimpls()} - self._called


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def is_distributed(config: pytest.Config) -> bool:
    """Whether this is an xdist controller or worker."""
    option = config.getoption
    has_workers = option("tx", None) and option("dist", "no") != "no" and not option("collectonly")
    return bool(has_workers) or is_worker(config)


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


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
