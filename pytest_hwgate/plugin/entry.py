"""The entry point: it reads the configuration, and registers the parts that this run needs.

A suite that uses none of our names pays for this module and its imports. So whatever judges,
probes or reports is imported on first use.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from .. import current
from ..errors import InputError
from ..settings import INHERITED_VARIABLE
from .gating.collection import Collection
from .gating.fixtures import register_fixtures
from .gating.setup import Setup
from .gating.wider_fixtures import WiderFixtures
from .options import Configuration, add_options, check_ini_keys, is_distributed, usage_errors
from .session import SESSION, Session
from .xdist import SPREAD_VARIABLE

if TYPE_CHECKING:
    from ..registry import Registry


class Hooks:
    """The hooks that we add to pytest."""

    @pytest.hookspec
    def pytest_hwgate_register(self, registry: Registry) -> None:
        """Add kinds with `registry.add_kind` and facts with `registry.add_fact`."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(Hooks)
    register_fixtures(pluginmanager)
    if SPREAD_VARIABLE in os.environ:
        from .xdist.spread import place_own_devices

        place_own_devices(os.environ.pop(SPREAD_VARIABLE))


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    Session.of(early_config)  # A conftest may call hw.meets while it is imported.
    with contextlib.suppress(InputError):  # It is reported when all settings are known.
        settings = Configuration(early_config, early_config.known_args_namespace).settings
        if "json" in settings.given:
            from .recording.recorder import supersede_old_record

            supersede_old_record(early_config, settings)
    try:
        return (yield)
    except pytest.skip.Exception as skip:
        if not hasattr(skip, "hwgate_gated"):
            raise
        raise pytest.UsageError(
            f"hw.require in a conftest.py {skip.msg}. pytest cannot skip a conftest that it loads "
            "at start-up; call hw.require in the test modules"
        ) from None


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """xdist calls it before `pytest_configure`, also where it will start no worker."""
    lists_only = any(config.getoption(name, False) for name in ("collectonly", "help", "markers"))
    if config.getoption("numprocesses") != "auto" or lists_only:
        return None
    with usage_errors():
        if not Configuration(config, config.option).settings.flag("spread"):
            return None
        from .xdist.spread import auto_worker_count

        return auto_worker_count(Session.of(config))


def pytest_configure(config: pytest.Config) -> None:
    was_loaded_late = SESSION not in config.stash
    session = Session.of(config)
    with usage_errors():
        check_ini_keys(config)
        session.configure()
        if was_loaded_late and current.was_asked_outside_pytest():
            session.adopt_earlier_questions()
        if config.getoption("markers", False):
            from .gating.markers import describe

            session.markers.declare(lambda name: describe(session.testbed(), name))
        else:
            session.markers.declare()
        config.pluginmanager.register(Collection(session), "hwgate-collection")
        config.pluginmanager.register(WiderFixtures(session), "hwgate-wider-fixtures")
        if session.settings.given or is_distributed(config) or INHERITED_VARIABLE in os.environ:
            from .registration import enable_options

            enable_options(session)


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    # Registered last, so that its set-up hook runs straight after pytest's own `skipif`.
    plugins = session.config.pluginmanager
    plugins.register(setup := Setup(session.config.stash[SESSION]))
    if plugins.has_plugin("asyncio-cooperative"):
        setup.keep_from_other_runners(session.items)
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    ours = session.config.stash[SESSION]
    if session.config.getoption("xmlpath", None) and (ours.in_use or ours.summary.devices):
        from .summary import add_properties

        devices = ours.summary.devices or ours.testbed().devices_in_brief()
        add_properties(session.config, devices, ours.summary.simulated)


def pytest_report_header(config: pytest.Config) -> list[str]:
    return config.stash[SESSION].summary.header()


def pytest_terminal_summary(config: pytest.Config, terminalreporter: Any) -> None:
    for line in config.stash[SESSION].summary.lines(terminalreporter.stats):
        terminalreporter.write_line(line, yellow=True)
