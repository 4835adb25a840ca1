"""Machines that stand on profiles instead of probes."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from .errors import InputError
from .hardware.machine import Machine, Runtime
from .profiles import load_profile


def simulate(profile: str, settings_of: Machine, folder: Path = Path()) -> Machine:
    name, runtimes = load_profile(profile, settings_of.kinds, folder)
    return replace(settings_of, found=runtimes, simulated=name)


def simulate_fleet(profiles: str, settings_of: Machine, folder: Path) -> list[Machine]:
    names = []
    for entry in map(str.strip, re.split("[,;\n]", profiles)):
        # Spaces separate profiles too, except within the name of a file.
        names += [entry] if (folder / entry).is_file() else re.sub(r"\s*:\s*", ":", entry).split()
    if not names:
        raise InputError("no profile is named")
    return [simulate(name, settings_of, folder) for name in dict.fromkeys(names)]


def union(fleet: list[Machine]) -> Machine:
    """For code that lists devices during a fleet's collection: each kind at its best."""
    found: dict[str, Runtime] = {}
    for machine in fleet:
        for kind, runtime in machine.found.items():
            if kind not in found or len(runtime.devices) > len(found[kind].devices):
                found[kind] = runtime
    names = ", ".join(str(machine.simulated) for machine in fleet)
    return replace(fleet[0], found=found, simulated=names, skip_broken=True)
