"""Declares the options, and resolves and checks them."""

import contextlib
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..errors import InputError
from ..settings import (
    INHERITED_VARIABLE,
    JUDGING,
    SETTINGS,
    Settings,
    look_up,
    nearest_setting,
    variable_of,
)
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
            if setting.argument == "SECONDS":
                ini_type = "float"  # pytest checks the types of TOML values.
            ini_type = "linelist" if setting.is_list else ini_type
            parser.addini(f"hwgate_{name}", setting.help, ini_type, default=None)


def check_ini_keys(config: pytest.Config) -> None:
    """Refuses a misspelt key of ours, of which pytest would only warn."""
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
        """Calls each `pytest_hwgate_register`. Gives the registry, if there was such a hook."""
        if not self._called:
            return None
        try:
            self._hook(registry=self.registry())
            return self.registry()
        except InputError as error:
            raise InputError(f"pytest_hwgate_register: {error}") from None

    def missed_plugins(self) -> set[str]:
        """The plugins that register names, and were loaded after this was read."""
        return {impl.plugin_name for impl in self._hook.get_hookimpls()} - self._called


def check_combination(config: pytest.Config, settings: Settings) -> None:
    if settings.given and not is_worker(config):
        _check_path_options(config)
    modes = [settings.given[name] for name in ("as", "fleet", "require") if name in settings.given]
    if len(modes) > 1:
        raise InputError(
            f"{modes[0].source} cannot be combined with {modes[1].source}: "
            "a run is of this machine, of one profile, or of a fleet"
        )
    spreads = settings.flag("spread")
    if settings.worker_memory() and config.getoption("hw_worker_memory") and not spreads:
        raise InputError("--hw-worker-memory counts the workers of --hw-spread; add that too")


def refuse_settings_that_came_too_late(settings: Settings) -> None:
    """Refuses what a conftest could not see when it called `hw.meets` before loading us."""
    for name, given in settings.given.items():
        if name in (*JUDGING, "fleet") and given.source != variable_of(name):
            raise InputError(
                f"{given.source} came too late for a conftest that asked about the hardware "
                "before pytest_plugins loaded the plugin; add `-p hwgate` to addopts"
            )


def hand_settings_to_children(
    config: pytest.Config, settings: Settings, backends: Mapping[str, str | None]
) -> None:
    inherited = {name: settings.given[name] for name in JUDGING if name in settings.given}
    if inherited or INHERITED_VARIABLE in os.environ:
        folder = str(config.invocation_params.dir)
        patch = pytest.MonkeyPatch()
        patch.setenv(INHERITED_VARIABLE, json.dumps([folder, inherited, backends]))
        config.add_cleanup(patch.undo)


def is_preview(config: pytest.Config, settings: Settings) -> bool:
    """Whether tests are only listed, for a machine that is not this one."""
    is_listing = "as" in settings.given and config.getoption("collectonly", False)
    return bool(is_listing) or "fleet" in settings.given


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


def _check_path_options(config: pytest.Config) -> None:
    """Refuses `--hw-json PATH`, without "=", where pytest would take PATH for a test path.

    pytest looks for its ini file before it knows our options. If PATH exists by then, the search
    starts from there, and the project's settings can be lost without a word.
    """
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
