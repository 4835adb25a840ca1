"""What --hw-spread did to one worker's devices, and how to count them in the user's order again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..text import counted
from .machine import Runtime
from .target import Target

PLACEMENT_VARIABLE = "HWGATE_SPREAD_PLACEMENT"


class Placement(NamedTuple):
    """It travels in a variable, so that it also holds in the processes that a test starts."""

    variables: Mapping[str, str] = {}
    # For each kind, the `identifiers` of the devices that the user's masks left, in their order.
    orders: Mapping[str, Sequence[Sequence[str | None]]] = {}
    unlike: bool = False  # The workers see different models first, or different numbers of them.
    problem: str | None = None
    originals: Mapping[str, str | None] = {}  # What the variables were before.
    # For each kind, its runtime's `detail` and `lost` under the user's own masks.
    remarks: Mapping[str, tuple[str, int]] = {}

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> Placement:
        return cls(*json.loads(environ.get(PLACEMENT_VARIABLE, "[]")))

    def to_variables(self) -> dict[str, str]:
        return {**self.variables, PLACEMENT_VARIABLE: json.dumps(self)}

    def overridden_in(self, environ: Mapping[str, str]) -> list[str]:
        return [name for name, value in self.variables.items() if environ.get(name) != value]


def identifiers(device: Target) -> tuple[str | None, str | None]:
    """Two ways to know a device again under another mask."""
    return device.identity, device.mask and device.mask[1]


def with_listed_indices(runtime: Runtime, environ: Mapping[str, str]) -> Runtime:
    """Tells each device of a worker which index it has for the user."""
    placement = Placement.of(environ)
    order = placement.orders.get(runtime.kind)
    if not order or not runtime.devices or placement.overridden_in(environ):
        return runtime
    # A mask may count within another mask, so a device's identity is the surer label.
    which = 0 if len({identity for identity, _ in order} - {None}) == len(order) else 1
    listed = {both[which]: index for index, both in enumerate(order)}
    devices = []
    for device in runtime.devices:
        index = listed.get(identifiers(device)[which], len(order) + device.index)
        devices.append(replace(device, index_shift=index - device.index))
    hidden = len(order) - len(devices)
    detail, lost = placement.remarks[runtime.kind]
    return runtime._replace(devices=tuple(devices), detail=detail, lost=lost).with_detail(
        f"--hw-spread hides {counted(hidden, 'other')} from this worker" if hidden > 0 else ""
    )
