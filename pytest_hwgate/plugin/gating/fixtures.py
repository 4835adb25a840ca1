"""The `target`, `session_target` and `hardware` fixtures."""

from __future__ import annotations  # Or else pytest unparses these at every start.

from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

import pytest

from ... import current
from ...names import TARGET_FIXTURES
from ..session import TESTBED
from .notes import NOTES

if TYPE_CHECKING:
    from ...hardware.machine import Machine
    from ...hardware.target import Target


@pytest.fixture
def target(request: pytest.FixtureRequest, _hwgate_target: None) -> Target:
    """The device of this case. A test that takes it runs once per listed target."""
    notes = request.node.stash.get(NOTES, None)
    if not (hasattr(request, "param") and notes and notes.verdict and notes.verdict.target):
        _refuse("target")
    chosen: Target = notes.verdict.target  # By the gates, among its parameter's devices.
    return chosen


@pytest.fixture(scope="session")
def session_target(request: pytest.FixtureRequest, _hwgate_session_target: None) -> Target:
    """Like `target`, for fixtures that load a model or open a context once per device."""
    from ...requirements.logic import NO_REQUIREMENT
    from .needs import case_of

    if not hasattr(request, "param"):
        _refuse("session_target")
    testbed = request.config.stash[TESTBED]()
    case = case_of(request.param, testbed, gates_pick_device=False)
    chosen = case.judge(NO_REQUIREMENT, testbed.evidence()).target
    assert chosen, "the test's set-up has found this device"
    return chosen


@pytest.fixture(scope="session")
def hardware() -> Machine:
    """This machine's runtimes and devices."""
    machine: Machine = current.answerer().read_machine(None).machine
    return machine


def _refuse(fixture: str) -> NoReturn:
    pytest.fail(
        f"the {fixture} fixture needs a test that pytest can parametrize: name it as an "
        "argument of a plain test function or of its fixtures",
        pytrace=False,
    )


def fixtures_to_register(plugins: pytest.PytestPluginManager) -> ModuleType:
    """A plugin with our fixtures, less those of an earlier plugin, which ours would override."""
    taken = {
        getattr(member, "name", key)
        for name, plugin in plugins.list_name_plugin()
        if not name.endswith("conftest.py")
        for members in (vars(type(plugin)), getattr(plugin, "__dict__", {}))
        for key, member in members.items()
        if type(member) is type(target)
    }
    ours = {"target": target, "session_target": session_target, "hardware": hardware}
    for companion in TARGET_FIXTURES.values():
        ours[companion] = pytest.fixture(name=companion, scope="session")(lambda: None)
    holder = ModuleType(__name__)
    vars(holder).update({name: fixture for name, fixture in ours.items() if name not in taken})
    return holder
