"""The `host` atom: the machine itself, whatever the test's target."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import InputError, unknown_name
from ..hardware.kind import HOST
from ..hardware.machine import Machine
from ..kinds.cpu import CPU_ARCHS, SYSTEMS, host_name
from . import arguments
from .filters import supports
from .logic import Atom
from .verdict import Evidence, Verdict


@dataclass(frozen=True, repr=False)
class Host(Atom):
    """An operating system, a CPU architecture and CPU features."""

    systems: tuple[str, ...]
    archs: tuple[str, ...]
    cpu_features: tuple[str, ...]

    def __str__(self) -> str:
        given = {"os": self.systems, "arch": self.archs, "cpu_features": self.cpu_features}
        return arguments.call_text("host", (), [pair for pair in given.items() if pair[1]])

    def need(self, evidence: Evidence) -> str:
        words = ["a host", " or ".join(self.systems), " or ".join(self.archs)]
        features = f" with {', '.join(self.cpu_features)}" if self.cpu_features else ""
        return " on ".join(filter(None, words)) + features

    def kinds_to_probe(self, machine: Machine, negated: bool) -> Iterable[str]:
        return [HOST]

    def find(self, evidence: Evidence, negated: bool) -> Verdict:
        runtime = evidence.machine.host()
        if not runtime.devices:
            return Verdict.unavailable(runtime)
        cpu = runtime.devices[0]
        system = cpu.attrs.get("os")
        has_features, detail = supports(cpu, self.cpu_features)
        answers = [has_features]
        for own, wanted in ((system, self.systems), (cpu.arch, self.archs)):
            if wanted:
                answers.append(host_name(own) in wanted if own else None)
        found = (f"the host is {system} on {cpu.describe()} {detail}".rstrip(),)
        if False in answers:
            return Verdict("unmet", found=found)
        return Verdict("met" if all(answers) else "unreported", found=found)


def host(
    *,
    os: str | Iterable[str] | None = None,
    arch: str | Iterable[str] | None = None,
    cpu_features: str | Iterable[str] | None = None,
) -> Host:
    """Any of the systems, on any of the architectures, with all of the features."""
    if os is None and arch is None and cpu_features is None:
        raise InputError("host needs os=, arch= or cpu_features=")
    return Host(
        _choices("os", os, SYSTEMS),
        _choices("arch", arch, CPU_ARCHS),
        () if cpu_features is None else arguments.names("cpu_features=", cpu_features),
    )


def _choices(what: str, value: object, known: tuple[str, ...]) -> tuple[str, ...]:
    if value is None:
        return ()
    names = sorted({host_name(name) for name in arguments.names(f"{what}=", value)})
    for name in names:
        if name not in known:
            raise unknown_name(f"host {what}", name, known)
    return tuple(names)
