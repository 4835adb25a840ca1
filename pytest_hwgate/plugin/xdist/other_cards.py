"""Under --hw-spread a worker sees the host's cards in its own order, or only some of them."""

from __future__ import annotations

import os
from collections import ChainMap
from dataclasses import replace
from typing import Any

from ...errors import GateError
from ...hardware.placement import Placement
from ...requirements.device_cases import DeviceCase
from ...requirements.logic import Requirement
from ...requirements.verdict import Evidence, Verdict
from ...testbed import Testbed


def host_evidence(testbed: Testbed) -> Evidence:
    """As the machine was before --hw-spread set this worker's variables."""
    return testbed.evidence(Placement.of(os.environ).originals)


def refuse_skip_that_another_card_would_spare(
    testbed: Testbed,
    requirement: Requirement,
    verdict: Verdict,
    admitted: Verdict | None,
    case: DeviceCase | None,
) -> None:
    """For an unmet `hw.require` in a test, which the choice of worker could not foresee."""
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
            other = requirement.judge(evidence.on(first, first) if own else evidence)
            if other.status == "met" and not other.assumed:
                raise GateError(
                    f"{verdict.reason()}. This host has what it needs, but --hw-spread cannot see "
                    "a hw.require in a test when it picks the worker; make it a marker"
                )
