"""--hw-spread: how many workers there are, and which GPU each has first."""

import itertools
import json
import os
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pytest

from ...errors import GateError, InputError
from ...hardware.kind import Mask
from ...hardware.placement import Placement, identifiers
from ...hardware.target import Target
from ...kinds import BUILT_IN
from ...probes.container import usable_cores
from ...probes.detector import variables_of
from ...registry import Registry
from ...requirements.device_cases import DeviceCase
from ...requirements.logic import Requirement
from ...requirements.run_device import judge_without_a_case
from ...requirements.verdict import Evidence, Verdict
from ...settings import SPREAD_VARIABLE, Given, Settings
from ...testbed import Testbed
from ..session import LazyTestbed
from . import internals
from .internals import HERE, Place


def spread(
    testbed: Testbed, memory: int | None, workers: Sequence[tuple[Place, dict[str, str]]]
) -> None:
    """Adds to each worker's variables."""
    kinds = [kind for kind in usable_kinds(testbed) if testbed.kinds[kind].spread]
    numbers: Counter[Place] = Counter()
    for place, environment in workers:
        number = numbers[place]
        numbers[place] += 1
        if place != HERE:  # Only the worker can know its devices.
            instruction = number, kinds, memory, testbed.detector.timeout
            environment[SPREAD_VARIABLE] = json.dumps(instruction)
            continue
        environment.update(_placement(testbed, kinds, memory, number).to_variables())
        for kind in kinds:
            _spare_probe(testbed, kind, environment)


def place_own_devices(instruction: str) -> None:
    """Sets the masks of a worker that is not local, before it imports any conftest."""
    number, kinds, memory, timeout = json.loads(instruction)
    testbed = Testbed(Registry(), Settings({"timeout": Given([str(timeout)], "--hw-timeout")}))
    try:
        placement = _placement(testbed, [k for k in kinds if k in testbed.kinds], memory, number)
    except InputError as error:
        placement = Placement(problem=str(error))
    finally:
        testbed.detector.cancel_all_but()
    os.environ.update(placement.to_variables())


def _placement(
    testbed: Testbed, kinds: Sequence[str], memory: int | None, number: int
) -> Placement:
    """The masks for the worker that is this `number` among those of its machine."""
    testbed.detection.start(kinds)
    variables: dict[str, str] = {}
    orders, remarks, unlike = {}, {}, False
    for kind in kinds:
        runtime = testbed.machine.found[kind]
        movable, for_worker = maskable(runtime.devices), testbed.kinds[kind].spread
        if not movable or not for_worker:
            continue
        chosen = preferred(movable)
        *earlier, first = itertools.islice(first_devices(chosen, memory), number + 1)
        # Those that get no worker stand just before the first, so that a rotation puts them last.
        at, others = chosen.index(first), [device for device in movable if device not in chosen]
        masks = _masks([*chosen[:at], *others, *chosen[at:]])
        turn = at + len(others) + len(masks) * earlier.count(first)
        variables |= for_worker(masks, turn, variables)
        orders[kind] = [identifiers(device) for device in runtime.devices]
        remarks[kind] = runtime.detail, runtime.lost
        models = {(device.describe(), device.total_memory) for device in chosen}
        narrows = len(masks) > 1 and not _new_order(masks, for_worker(masks, 1, {}))
        unlike = unlike or len(models) > 1 or narrows
    originals = {name: os.environ.get(name) for name in variables}
    return Placement(variables, orders, unlike, originals=originals, remarks=remarks)


def _masks(devices: Sequence[Target]) -> list[Mask]:
    return [device.mask for device in devices if device.mask]


def _new_order(masks: Sequence[Mask], variables: Mapping[str, str]) -> list[int]:
    """Where each device was before, if the variables list them all. Otherwise nothing."""
    before, after = [entry for _, entry in masks], variables.get(masks[0][0], "").split(",")
    return list(map(before.index, after)) if sorted(before) == sorted(set(after)) else []


def _spare_probe(testbed: Testbed, name: str, changes: Mapping[str, str]) -> None:
    """Gives a worker's answer without a probe, where a known driver's list is only reordered."""
    kind, environ = testbed.detection.probe_of(name)
    devices = testbed.machine.found[name].devices
    masks = _masks(devices)
    if kind is not BUILT_IN.get(name) or not masks or len(masks) < len(devices):
        return
    if variables_of(kind, changes) == [masks[0][0]] and (order := _new_order(masks, changes)):
        found = testbed.detector.answer(kind, environ)["value"]
        answer = {"value": [found[index] for index in order]}
        testbed.detector.remember(kind, {**environ, **changes}, answer)


def host_evidence(testbed: Testbed) -> Evidence:
    """Evidence of the machine as it was before --hw-spread set this worker's variables."""
    return testbed.evidence(Placement.of(os.environ).originals)


def refuse_skip_that_another_card_would_spare(
    testbed: Testbed,
    requirement: Requirement,
    verdict: Verdict,
    admitted: Verdict | None,
    case: DeviceCase | None,
) -> None:
    """Raises if another of the host's cards would meet this `hw.require`."""
    placement = Placement.of(os.environ)
    if not placement.unlike or (case and any(spec.names_a_device() for spec in case.specs)):
        return
    host = host_evidence(testbed)._replace(free_memory=None)
    found: Any = host.machine.found
    own = admitted.target if admitted else None
    for kind in [kind for kind in placement.orders if own is None or kind == own.kind]:
        devices = found[kind].devices
        for place, first in enumerate(devices):
            rotated = found[kind]._replace(devices=devices[place:] + devices[:place])
            machine = replace(host.machine, found=ChainMap({kind: rotated}, found))
            evidence = host._replace(machine=machine)
            other = judge_without_a_case(
                requirement, evidence.on(first, first) if own else evidence
            )
            if other.status == "met" and not other.assumed:
                raise GateError(
                    f"{verdict.reason()}. This host has what it needs, but --hw-spread cannot see "
                    "a hw.require in a test when it picks the worker; make it a marker"
                )


def auto_worker_count(config: pytest.Config, lazy_testbed: LazyTestbed) -> int | None:
    """How many workers the GPUs have room for. None leaves it to xdist."""
    if os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS", "").strip():
        return None
    if (own := _ask_other_plugins(config)) is not None:
        return own
    lazy_testbed.read_configuration(config.option)
    testbed = lazy_testbed()  # The session goes on to use its probes.
    if testbed.machine.simulated:
        return None
    kinds = [
        k for k in usable_kinds(testbed) if testbed.kinds[k].spread or testbed.kinds[k].accelerator
    ]
    testbed.detection.start(kinds)
    gpus = []
    for kind in kinds:
        devices = testbed.machine.found[kind].devices
        # Without a mask, every worker starts on the first one.
        reachable = maskable(devices) or devices[: testbed.kinds[kind].accelerator]
        gpus += [device for device in reachable if device.type not in ("cpu", "virtual")]
    gpus, cores, memory = (
        preferred(gpus),
        usable_cores(),
        lazy_testbed.configuration.settings.worker_memory(),
    )
    # Each worker has a first GPU of every kind, so the kinds do not add up.
    places = (_places([gpu for gpu in gpus if gpu.kind == kind], memory) for kind in kinds)
    return max((len(list(itertools.islice(one, cores))) for one in places), default=0) or None


def _ask_other_plugins(config: pytest.Config) -> int | None:
    """Another plugin's count, which wins over ours whether it was loaded earlier or later."""
    hook = config.hook.pytest_xdist_auto_num_workers
    left_out = [
        impl.plugin
        for impl in hook.get_hookimpls()
        if impl.wrapper
        or impl.hookwrapper
        or internals.is_from_xdist(impl.function)
        or impl.function.__module__.startswith("pytest_hwgate.")
    ]
    count: int | None = config.pluginmanager.subset_hook_caller(hook.name, left_out)(config=config)
    return count


def usable_kinds(testbed: Testbed) -> list[str]:
    machine = testbed.machine
    listed = (kind for kind in testbed.kinds if kind in machine.targets.kinds)
    return [kind for kind in listed if not machine.build.lacks(kind)]


def maskable(devices: Sequence[Target]) -> list[Target]:
    return [device for device in devices if device.mask and device.definition.spread]


def preferred(devices: Sequence[Target]) -> list[Target]:
    """The discrete GPUs, or the integrated ones if there is no other."""
    return [device for device in devices if not device.attrs.get("integrated")] or list(devices)


def first_devices(devices: Sequence[Target], memory: int | None) -> Iterator[Target]:
    """Each worker's first device, without end. When all are full, they are filled again."""
    yield from _places(devices, memory)
    shareable = [device for device in devices if not _serves_one_process(device)]
    yield from itertools.cycle(_places(shareable or devices, memory))


def _places(devices: Sequence[Target], memory: int | None) -> Iterator[Target]:
    """Each device as often as it has room for a worker, one round of devices after another."""
    rooms = [
        max(1, device.total_memory // memory)
        if memory and device.total_memory and not _serves_one_process(device)
        else 1
        for device in devices
    ]
    for round_ in range(max(rooms, default=0)):
        yield from (device for device, room in zip(devices, rooms, strict=True) if room > round_)


def _serves_one_process(device: Target) -> bool:
    try:
        if device.mask and device.definition.spread:
            device.definition.spread([device.mask], 1, {})
    except InputError:  # Its kind refuses a second worker.
        return True
    return device.attrs.get("compute_mode") == "exclusive_process"
