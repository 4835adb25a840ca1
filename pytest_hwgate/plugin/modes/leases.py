"""`hw_exclusive`: a write lease on the test's devices, and read leases for the other tests."""

import contextlib
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Generator, Mapping
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import pytest

from ...errors import GateError
from ...hardware.kind import HOST
from ...hardware.target import Target
from ...launch import own_launch
from ...requirements.device_cases import OnTargets, device_atoms
from ...requirements.logic import Cost
from ...settings import LEASE_VARIABLE
from ...testbed import Testbed
from ..gating.needs import Needs
from ..gating.report_labels import gate_failure
from ..session import Gates

if TYPE_CHECKING:
    from .card_locks import CardLocks


class Lease(NamedTuple):
    """What one test holds."""

    devices: Mapping[str, Target]  # By the name of their lock.
    exclusive: bool
    owner: int  # The process that can release it.


def may_be_marked_late(config: pytest.Config) -> bool:
    """Whether the project has a hook of its own that could add `hw_exclusive` at set-up."""
    installed = [plugin for plugin, _ in config.pluginmanager.list_plugin_distinfo()]
    return any(
        isinstance(impl.plugin, ModuleType)
        and not impl.plugin.__name__.startswith("_pytest.")
        and impl.plugin not in installed
        for hook in (config.hook.pytest_runtest_protocol, config.hook.pytest_runtest_setup)
        for impl in hook.get_hookimpls()
    )


class Leases:
    """Holds each test's lease from before its set-up until after its teardown."""

    def __init__(self, config: pytest.Config, testbed: Testbed, gates: Gates) -> None:
        self._testbed, self._gates = testbed, gates
        self._devices_for = cache(self._devices)
        # One folder for all of this user's runs, so that two runs keep apart too. A run that a
        # test starts is covered by that test's lease, and would wait for ever in the same folder.
        user = f"-{os.getuid()}" if hasattr(os, "getuid") else ""
        stem, outer = f"pytest-hwgate-leases{user}", os.environ.get(LEASE_VARIABLE)
        self._folder = Path(tempfile.gettempdir(), f"{stem}-{outer}" if outer else stem)
        self._token = uuid.uuid4().hex
        nested = self._folder.with_name(f"{stem}-{self._token}")
        config.add_cleanup(partial(shutil.rmtree, nested, ignore_errors=True))
        self._launch = own_launch()
        self._locks: CardLocks | None = None
        self._lease: Lease | None = None
        self._held = contextlib.ExitStack()
        self._is_in_protocol = False

    # Outermost, so that the wait counts towards no test's timeout and precedes reading free memory.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        is_forked = item.config.getoption("forked", False) or item.get_closest_marker("forked")
        self._is_in_protocol = True
        try:
            # A fork cannot change the lease that its parent holds, so it may need to take its own.
            if not (is_forked and may_be_marked_late(item.config)):
                with contextlib.suppress(GateError):  # Set-up tries again, and reports it.
                    self._take(item)
            return (yield)
        finally:
            self._is_in_protocol = False
            self._release()

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.cover(item)

    def pytest_runtest_call(self, item: pytest.Item) -> None:
        self.cover(item)

    def pytest_runtest_logfinish(self) -> None:
        if not self._is_in_protocol:  # This very test switched leases on.
            self._release()

    def cover(self, item: pytest.Item) -> None:
        """Brings the test's lease up to date with its marks."""
        __tracebackhide__ = True
        try:
            return self._take(item)
        except GateError as error:
            reason = str(error)
        raise gate_failure(reason)

    def _take(self, item: pytest.Item) -> None:
        needs, held = self._gates.needs_of(item), self._lease
        devices = self._devices_for(needs) if needs else []
        if not needs or not devices or not self._launch.is_first_on_host:
            return
        from .card_locks import ANY_CARD, CardLocks, lock_name

        # Ranks wait for each other, so one takes the lease for all, whose cards it does not know.
        names = {ANY_CARD: devices[0]} if self._launch.size > 1 else {}
        names |= {lock_name(one): one for one in devices}
        wanted = Lease(names, needs.exclusive, os.getpid())
        if (
            held
            and wanted.devices.keys() <= held.devices.keys()
            and wanted.exclusive <= held.exclusive
        ):
            return
        if held and held.owner != wanted.owner:
            raise GateError(
                "this test's marks changed after it was forked, too late for its device lease; "
                "put them on the test, or add them in a hook"
            )
        self._release()
        locks = self._locks = self._locks or CardLocks(self._folder)
        self._held.callback(locks.release)
        try:
            locks.acquire(wanted.devices, wanted.exclusive, partial(_report_wait, item, wanted))
        except Exception as error:
            self._release()
            raise GateError(f"cannot take a device lease in {self._folder}: {error}") from None
        self._lease = wanted
        self._held.enter_context(pytest.MonkeyPatch.context()).setenv(LEASE_VARIABLE, self._token)

    def _release(self) -> None:
        self._lease = None
        self._held.close()

    def _devices(self, needs: Needs) -> list[Target]:
        """Every device that set-up may choose, once it has imported and read free memory."""
        evidence = self._testbed.evidence().devices_only()
        verdict = needs.decide(evidence).verdict
        if verdict is None or evidence.machine.simulated:
            return []
        devices = [*verdict.devices, *needs.inherited.judge(evidence).devices]
        undecided = [part for part in needs.requirement.conjuncts() if part.cost() > Cost.DEVICES]
        atoms = [atom for part in undecided for atom in device_atoms(part)]
        if not needs.case:
            devices += [device for atom in atoms for device in atom.judge(evidence).devices]
        elif any(atom.count > 1 for atom in atoms) or (
            needs.case.gates_pick_device
            and (atoms or any(isinstance(p, OnTargets) for p in undecided))
        ):
            devices += evidence.machine.runtime(devices[0].kind).devices if devices else ()
        if needs.exclusive and not devices:
            devices += (
                self._testbed.vocabulary.requirement("accelerator | gpu").judge(evidence).devices
            )
        return [device for device in devices if device.kind != HOST]


def _report_wait(item: pytest.Item, lease: Lease, file: Path) -> None:
    devices = " and ".join({f"{one} ({one.describe()})": 0 for one in lease.devices.values()})
    holder = "other tests are" if lease.exclusive else "an hw_exclusive test is"
    capture = item.config.pluginmanager.get_plugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
        print(
            f"\nhwgate: {item.nodeid} is waiting for {devices}, which {holder} using, "
            f"in this run or another (the lock is {file})",
            file=sys.stderr,
            flush=True,
        )
