"""--hw-spread: gives each worker another first GPU, among those that the user's masks leave."""

from __future__ import annotations

import itertools
import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence

from ...errors import InputError
from ...hardware.kind import Mask
from ...hardware.placement import Placement, labels
from ...hardware.target import Target
from ...kinds.built_in import BUILT_IN
from ...probes.detector import variables_of
from ...registry import Registry
from ...settings import Given, Settings
from ...testbed import Testbed
from . import SPREAD_VARIABLE
from .internals import HERE, Place
from .worker_count import first_devices, maskable, preferred, usable_kinds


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
    """In a worker that is not local, before it imports any conftest."""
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
    """For the worker that is this `number` among those of its machine."""
    testbed.start(kinds)
    variables: dict[str, str] = {}
    orders, unlike = {}, False
    for kind in kinds:
        devices = testbed.machine.found[kind].devices
        movable, for_worker = maskable(devices), testbed.kinds[kind].spread
        if not movable or not for_worker:
            continue
        chosen = preferred(movable)
        *earlier, first = itertools.islice(first_devices(chosen, memory), number + 1)
        # Those that get no worker stand just before the first, so that a rotation puts them last.
        at, others = chosen.index(first), [device for device in movable if device not in chosen]
        masks = _masks([*chosen[:at], *others, *chosen[at:]])
        turn = at + len(others) + len(masks) * earlier.count(first)
        variables |= for_worker(masks, turn, variables)
        orders[kind] = [labels(device) for device in devices]
        models = {(device.describe(), device.total_memory) for device in chosen}
        narrows = len(masks) > 1 and not _new_order(masks, for_worker(masks, 1, {}))
        unlike = unlike or len(models) > 1 or narrows
    originals = {name: os.environ.get(name) for name in variables}
    return Placement(variables, orders, unlike, originals=originals)


def _masks(devices: Sequence[Target]) -> list[Mask]:
    return [device.mask for device in devices if device.mask]


def _new_order(masks: Sequence[Mask], variables: Mapping[str, str]) -> list[int]:
    """Where each device was before, if the variables list them all. Otherwise nothing."""
    before, after = [entry for _, entry in masks], variables.get(masks[0][0], "").split(",")
    return list(map(before.index, after)) if sorted(before) == sorted(set(after)) else []


def _spare_probe(testbed: Testbed, name: str, changes: Mapping[str, str]) -> None:
    """Only where a worker's answer is sure: a driver that we know, and only its list reordered."""
    kind, environ = testbed.probe_of(name)
    devices = testbed.machine.found[name].devices
    masks = _masks(devices)
    if kind is not BUILT_IN.get(name) or not masks or len(masks) < len(devices):
        return
    if variables_of(kind, changes) == [masks[0][0]] and (order := _new_order(masks, changes)):
        found = testbed.detector.answer(kind, environ)["value"]
        answer = {"value": [found[index] for index in order]}
        testbed.detector.remember(kind, {**environ, **changes}, answer)
