"""Simulated machines, from a built-in name or from a file of `hwgate detect --json`."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .errors import InputError, unknown_name
from .files import header, read_document, runtimes_from_data, runtimes_to_data
from .hardware.kind import HOST, Kinds
from .hardware.machine import Machine, Runtime

MOST_DEVICES = 1024


def profile_names(kinds: Kinds) -> list[str]:
    return [HOST, *(name for kind in kinds.values() for name in kind.profiles)]


def load_profile(spelling: str, kinds: Kinds, folder: Path) -> tuple[str, dict[str, Runtime]]:
    """A profile's name and runtimes. A relative path starts from `folder`."""
    name, colon, count = (part.strip() for part in spelling.lower().partition(":"))
    path = folder / Path(spelling.strip()).expanduser()
    if name in profile_names(kinds):
        if colon and not (count.isdecimal() and len(count) < 9 and 0 < int(count) <= MOST_DEVICES):
            raise InputError(f"in {spelling!r}, the count must be from 1 to {MOST_DEVICES}")
        runtimes = runtimes_from_data(_built_in(name, int(count or 1), kinds), kinds)
        name += colon + count
    elif path.suffix or path.exists():
        runtimes = read_document(
            path, "profile", lambda data: runtimes_from_data(data["runtimes"], kinds)
        )
        name = path.name
    else:
        raise unknown_name("profile or file", spelling, profile_names(kinds))
    return name, {
        kind: runtime._replace(devices=tuple(replace(d, simulated=True) for d in runtime.devices))
        for kind, runtime in runtimes.items()
        if runtime.state != "disabled"
    }


def profile_text(runtimes: Mapping[str, Runtime]) -> str:
    data = {**header("profile"), "runtimes": runtimes_to_data(runtimes)}
    return json.dumps(data, indent=2)


def _built_in(name: str, count: int, kinds: Kinds) -> dict[str, Any]:
    """Kinds with no profiles, such as OpenCL, are left out: they depend on what is installed."""
    host = {"name": "CPU", "type": "cpu", "os": "linux", "arch": "x86_64"}
    runtimes: dict[str, Any] = {HOST: {"state": "available", "devices": [host]}}
    for kind in kinds.values():
        if profile := kind.profiles.get(name):
            host.update(profile.host)
            runtimes[kind.name] = {"state": "available", "devices": [dict(profile.device)] * count}
        elif kind.profiles:
            runtimes[kind.name] = {
                "state": "absent",
                "detail": f"profile {name} has no such device",
            }
    return runtimes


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
