"""Registers the part of the plugin that each option switches on."""

from __future__ import annotations

import json
import os

import pytest

from ..hardware.errors import InputError
from ..settings import INHERITED_VARIABLE, JUDGING
from .config import is_distributed, is_worker
from .path_options import check_path_options
from .session import Session


def enable_options(session: Session) -> None:
    config, settings = session.config, session.settings
    register = config.pluginmanager.register
    if not is_worker(config):
        check_path_options(config)
    modes = [settings.given[name] for name in ("as", "fleet", "require") if name in settings.given]
    if len(modes) > 1:
        raise InputError(
            f"{modes[0].source} cannot be combined with {modes[1].source}: "
            "a run is of this machine, of one profile, or of a fleet"
        )
    for flag in ("deselect", "spread"):
        settings.flag(flag)  # A bad value is reported now, also where it would not be read.
    settings.worker_memory()
    if (
        modes
        or session.is_recording()
        or settings.given.keys() & {"targets", "framework", "covered_by"}
    ):
        session.activate()
        _check_testbed(session)
    _hand_settings_to_children(session)
    if "fleet" in settings.given:
        from .fleet import Fleet

        register(Fleet(session), "hwgate-fleet")
        return
    guard = recorder = entries = None
    if required := settings.given.get("require"):
        from .guard import Guard

        guard = Guard(session, required)
        register(guard, "hwgate-guard")
    if "covered_by" in settings.given:
        from .covered import CoveredBy

        register(CoveredBy(session), "hwgate-covered-by")
    if session.is_recording():
        from .details import ReportDetails
        from .entries import Entries
        from .recording import Recorder

        entries = Entries(session)
        register(entries, "hwgate-entries")
        register(ReportDetails(session), "hwgate-details")
        if not is_worker(config):
            recorder = Recorder(session, entries)
            register(recorder, "hwgate-recorder")
    if is_worker(config):
        from .xdist.worker import Worker

        register(Worker(session, guard, entries), "hwgate-worker")
    elif is_distributed(config):
        from .xdist.controller import Controller

        register(Controller(session, guard, recorder), "hwgate-controller")


def _check_testbed(session: Session) -> None:
    """Making it checks its settings now, and not when the first test asks."""
    testbed = session.testbed()
    if not testbed.fleet:
        session.summary.simulated = testbed.machine.simulated
    if not is_distributed(session.config) and (problem := testbed.missing_framework()):
        raise InputError(problem)


def _hand_settings_to_children(session: Session) -> None:
    given = session.settings.given
    inherited = {name: given[name] for name in JUDGING if name in given}
    if inherited or INHERITED_VARIABLE in os.environ:
        patch = pytest.MonkeyPatch()
        folder = str(session.config.invocation_params.dir)
        patch.setenv(INHERITED_VARIABLE, json.dumps([folder, inherited]))
        session.config.add_cleanup(patch.undo)
