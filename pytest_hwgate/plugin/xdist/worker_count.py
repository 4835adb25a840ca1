"""How many workers each GPU has room for, which gives `-n auto` and each worker's first GPU."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence

import pytest

from ...errors import InputError
from ...hardware.target import Target
from ...probes.container import usable_cores
from ...testbed import Testbed
from ..session import Session
from . import internals


def auto_worker_count(session: Session) -> int | None:
    """None leaves it to xdist."""
    config = session.config
    if os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS", "").strip():
        return None
    if (own := _ask_other_plugins(config)) is not None:
        return own
    session.read_configuration(config.option)
    testbed = session.testbed()  # The session goes on to use its probes.
    if testbed.machine.simulated:
        return None
    kinds = [
        k for k in usable_kinds(testbed) if testbed.kinds[k].spread or testbed.kinds[k].accelerator
    ]
    testbed.start(kinds)
    gpus = []
    for kind in kinds:
        devices = testbed.machine.found[kind].devices
        # Without a mask, every worker starts on the first one.
        reachable = maskable(devices) or devices[: testbed.kinds[kind].accelerator]
        gpus += [device for device in reachable if device.type not in ("cpu", "virtual")]
    gpus, cores, memory = preferred(gpus), usable_cores(), session.settings.worker_memory()
    # Each worker has a first GPU of every kind, so the kinds do not add up.
    places = (_places([gpu for gpu in gpus if gpu.kind == kind], memory) for kind in kinds)
    return max((len(list(itertools.islice(one, cores))) for one in places), default=0) or None


def _ask_other_plugins(config: pytest.Config) -> int | None:
    """Any plugin's answer wins over ours, whether it was loaded earlier or later."""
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
    listed = machine.targets.kinds - machine.build_lacks.keys()
    return [kind for kind in testbed.kinds if kind in listed]


def maskable(devices: Sequence[Target]) -> list[Target]:
    return [device for device in devices if device.mask and device.rules.spread]


def preferred(devices: Sequence[Target]) -> list[Target]:
    """An integrated GPU gets no worker where there is a discrete one."""
    return [device for device in devices if not device.attrs.get("integrated")] or list(devices)


def first_devices(devices: Sequence[Target], memory: int | None) -> Iterator[Target]:
    """For one worker after another, without end. When all are full, they are filled again."""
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
        if device.mask and device.rules.spread:
            device.rules.spread([device.mask], 1, {})
    except InputError:  # Its kind refuses a second worker.
        return True
    return device.attrs.get("compute_mode") == "exclusive_process"
