"""The `host` atom: the machine itself, whatever the test's target."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from ..errors import InputError, unknown_name
from ..hardware.kind import HOST
from ..hardware.machine import Machine
from ..kinds.cpu import CPU_ARCHS, SYSTEMS, host_name
from . import arguments
from .filters import FILTERS, at_least, supports
from .logic import Atom, Cost
from .verdict import Evidence, Verdict


@dataclass(frozen=True, repr=False)
class Host(Atom):
    """An operating system, a CPU architecture and CPU features."""

    systems: tuple[str, ...]
    archs: tuple[str, ...]
    cpu_features: tuple[str, ...]
    sizes: tuple[tuple[str, Any], ...] = ()  # The filters memory= and free_memory=.

    def __str__(self) -> str:
        given = {"os": self.systems, "arch": self.archs, "cpu_features": self.cpu_features}
        return arguments.call_text("host", (), [*filter(itemgetter(1), given.items()), *self.sizes])

    def cost(self) -> Cost:
        return Cost.FREE_MEMORY if "free_memory" in dict(self.sizes) else Cost.DEVICES

    def need(self, evidence: Evidence) -> str:
        words = ["a host", " or ".join(self.systems), " or ".join(self.archs)]
        wanted = [*self.cpu_features, *(FILTERS[key].need(size) for key, size in self.sizes)]
        features = f" with {', '.join(wanted)}" if wanted else ""
        return " on ".join(filter(None, words)) + features

    def kinds_to_probe(self, machine: Machine, negated: bool) -> Iterable[str]:
        return [HOST]

    def find(self, evidence: Evidence, negated: bool) -> Verdict:
        runtime = evidence.machine.host()
        if not runtime.devices:
            return Verdict.unavailable(runtime)
        cpu = runtime.devices[0]
        system = cpu.attrs.get("os")
        findings = [supports(cpu, self.cpu_features)]
        for key, size in self.sizes:
            findings.append(FILTERS[key].judge(cpu, size))
            if key == "free_memory" and evidence.free_memory:
                findings.append(at_least(evidence.free_memory(cpu), size, "free memory"))
        answers = [passes for passes, _ in findings]
        detail = next((text for passes, text in findings if not passes), "")
        for own, wanted in ((system, self.systems), (cpu.arch, self.archs)):
            if wanted:
                answers.append(host_name(own) in wanted if own else None)
        found = (f"the host is {system} on {cpu.describe()} {detail}".rstrip(),)
        if False in answers:
            return Verdict("unmet", found=found)
        assumed = not evidence.free_memory and self.cost() is Cost.FREE_MEMORY
        return Verdict("met" if all(answers) else "unreported", found=found, assumed=assumed)


def host(
    *,
    os: str | Iterable[str] | None = None,
    arch: str | Iterable[str] | None = None,
    cpu_features: str | Iterable[str] | None = None,
    memory: int | str | None = None,
    free_memory: int | str | None = None,
) -> Host:
    """Any of the systems, on any of the architectures, with all of the features and the memory."""
    given = {"memory": memory, "free_memory": free_memory}
    sizes = [(k, FILTERS[k].check(f"{k}=", size)) for k, size in given.items() if size is not None]
    if os is None and arch is None and cpu_features is None and not sizes:
        raise InputError("host needs os=, arch=, cpu_features=, memory= or free_memory=")
    return Host(
        _choices("os", os, SYSTEMS),
        _choices("arch", arch, CPU_ARCHS),
        () if cpu_features is None else arguments.names("cpu_features=", cpu_features),
        tuple(sizes),
    )


def _choices(what: str, value: object, known: tuple[str, ...]) -> tuple[str, ...]:
    if value is None:
        return ()
    names = sorted({host_name(name) for name in arguments.names(f"{what}=", value)})
    for name in names:
        if name not in known:
            raise unknown_name(f"host {what}", name, known)
    return tuple(names)
