"""Registers the part of the plugin that each option switches on."""

from __future__ import annotations

import json
import os

import pytest

from .. import child_log
from ..errors import InputError
from ..settings import INHERITED_VARIABLE, JUDGING
from .gating.notes import Query
from .options import check_path_options, is_distributed, is_worker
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
    is_asked_for_now = settings.worker_memory() and config.getoption("hw_worker_memory")
    if is_asked_for_now and not settings.flag("spread"):
        raise InputError("--hw-worker-memory counts the workers of --hw-spread; add that too")
    if (
        modes
        or session.is_recording()
        or settings.given.keys() & {"targets", "framework", "covered_by"}
    ):
        session.activate()
        _check_testbed(session)
    _hand_settings_to_children(session)
    if "fleet" in settings.given:
        from .modes.fleet import Fleet
        from .recording.collected_tests import Entries

        register(collected := Entries(session, None), "hwgate-entries")
        register(Fleet(session, collected), "hwgate-fleet")
        return
    guard = recorder = entries = None
    if required := settings.given.get("require"):
        from .modes.guard import Guard

        guard = Guard(session, required)
        register(guard, "hwgate-guard")
    if "covered_by" in settings.given or session.is_recording():
        from .recording.questions import Questions

        questions = Questions(session.testbed(), session.notebook, config)
        register(questions, "hwgate-questions")
    if "json" in settings.given and (is_worker(config) or not is_distributed(config)):
        _listen_to_children(session)
    if "covered_by" in settings.given:
        from .modes.covered_by import CoveredBy

        register(CoveredBy(session, questions), "hwgate-covered-by")
    if session.is_recording():
        from .recording.collected_tests import Entries
        from .recording.details import ReportDetails
        from .recording.recorder import Recorder

        entries = Entries(session, questions)
        register(entries, "hwgate-entries")
        register(ReportDetails(session, questions), "hwgate-details")
        if not is_worker(config):
            recorder = Recorder(session, entries, questions)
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


def _listen_to_children(session: Session) -> None:
    from ..requirements.logic import Text

    log, patch = child_log.ChildLog(), pytest.MonkeyPatch()
    patch.setenv(child_log.VARIABLE, log.path)
    session.config.add_cleanup(log.close)
    session.config.add_cleanup(patch.undo)
    session.notebook.child_queries = lambda: [
        Query(None if text is None else Text(text), is_met, device=device)
        for text, is_met, device in log.take_new()
    ]
