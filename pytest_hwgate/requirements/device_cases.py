"""Device cases: the runs of one test on one device each, and how a requirement judges them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..hardware.kind import HOST, Kinds
from ..hardware.machine import Machine
from ..hardware.target import Target
from ..hardware.target_list import TargetSpec
from .devices import DeviceAtom
from .logic import Assumption, Atom, Requirement, Wrapper, both, either
from .verdict import MET, UNJUDGED, Evidence, Verdict

GPU_MARK = "gpu"


@dataclass(frozen=True, repr=False)
class DeviceCase:
    """The parameter behind `target`, `session_target` or one of `hw.torch_devices`."""

    id: str
    specs: tuple[TargetSpec, ...] = ()  # Alternatives: PyTorch's "cuda" is CUDA or ROCm.
    entry: str = ""  # The entry of the target list that it came from.
    named: bool = False  # The project named that entry, so it needs a run of its own.
    gates_pick_device: bool = True  # The gates choose among the kind's devices.
    framework: str | None = None  # The one whose build must be able to use the device.
    mistake: str = ""

    def __repr__(self) -> str:
        return self.id

    def narrowed(self, keep: Callable[[str], bool]) -> DeviceCase:
        return replace(self, specs=tuple(spec for spec in self.specs if keep(spec.kind)))

    def kinds(self) -> list[str]:
        return [spec.kind for spec in self.specs]

    def kinds_to_probe(self, evidence: Evidence) -> set[str]:
        machine = self.machine_in(evidence)
        return {*self.kinds()} & {*machine.targets.kinds} - machine.build_lacks.keys()

    def machine_in(self, evidence: Evidence) -> Machine:
        if self.framework and evidence.seen_by:
            return evidence.seen_by(self.framework)
        return evidence.machine

    def judge(self, requirement: Requirement, evidence: Evidence) -> Verdict:
        if not self.specs:
            return Verdict("unmet", "another target", (f"its markers leave out {self.id}",))
        evidence = evidence._replace(machine=self.machine_in(evidence))
        return either(
            judge_target(spec, requirement, evidence, self.gates_pick_device) for spec in self.specs
        )


@dataclass(frozen=True, repr=False)
class OnTargets(Wrapper):
    """A gate that applies to some devices only, as one whose `when=` asks about the `target`."""

    applies: Callable[[Target], bool]
    holds_elsewhere: bool  # True for a gate, and false for the condition of an xfail.

    def judge(self, evidence: Evidence, negated: bool = False) -> Verdict:
        if evidence.target is None or not self.applies(evidence.target):
            return MET if self.holds_elsewhere != negated else Verdict("unmet")
        return self.part.judge(evidence, negated)

    def may_hold(self, assumption: Assumption, negated: bool = False) -> bool:
        return True


def judge_target(
    spec: TargetSpec, requirement: Requirement, evidence: Evidence, gates_pick_device: bool = True
) -> Verdict:
    """Binds the first device of the entry that meets the requirement."""
    if spec.kind in evidence.assumed_kinds:
        return UNJUDGED
    runtime = evidence.machine.runtime(spec.kind)
    label = evidence.machine.kinds[spec.kind].label
    evidence = evidence._replace(kind=spec.kind)
    if not runtime.devices:
        missing = Verdict.unavailable(runtime, label)
        if missing.status == "broken":  # That is no error for a case that is ruled out anyway.
            return both([missing, requirement.judge(evidence)])
        gates = requirement.judge(evidence.devices_only())
        return missing if gates.status == "met" else missing._replace(note=gates.note)
    devices = [device for device in runtime.devices if spec.admits(device)]
    if not devices:
        found = runtime.describe_count()
        return Verdict("unmet", str(spec), (f"{found}, none so named" if spec.picked else found,))
    arch = dict(spec.given).get("arch")
    failed = {}
    for device in devices if gates_pick_device else devices[:1]:
        target = spec.shape(device)
        if arch and device.definition.archs.runs(device.attrs, arch) is False:
            verdict = Verdict("unmet", f"{label} {arch}", (f"{device} is {device.describe()}",))
        else:
            verdict = requirement.judge(evidence.on(device, target))
        if verdict.status == "met":
            return verdict._replace(devices=(device, *verdict.devices), target=target)
        failed[device] = verdict
    return either(failed[device] for device in _worth_naming(failed))


def _worth_naming(failed: dict[Target, Verdict]) -> Iterable[Target]:
    """The first device, and the best other one: any in doubt, or else the newest and largest."""
    first, *others = failed

    def rank(device: Target) -> tuple[object, ...]:
        return failed[device].doubt(), device.compute_version or (0, 0), device.total_memory or 0

    return [first, max(others, key=rank)] if others else [first]


def may_run_on(kind: str, requirement: Requirement, kinds: Kinds) -> bool:
    """Whether a case of this kind could meet the requirement on some machine."""
    return requirement.may_hold(_in_case(kind, kinds))


def _in_case(kind: str | None, kinds: Kinds) -> Assumption:
    """What holds on every machine where a case of this kind runs."""

    def assumption(atom: Atom) -> bool | None:
        if kind is None or not isinstance(atom, DeviceAtom):
            return None
        if not atom.could_match(kinds[kind]) or (kind == HOST and atom.needs_gpu(kinds)):
            return False
        return True if atom.is_plain() and atom.kind == kind else None

    return assumption


def kinds_to_probe(requirement: Requirement, machine: Machine, in_case: bool = False) -> set[str]:
    """In a device case, the device atoms speak of that case's own device."""
    return {
        kind
        for atom, negated in requirement.atoms()
        if not (in_case and isinstance(atom, DeviceAtom))
        for kind in atom.kinds_to_probe(machine, negated)
    }


def device_atoms(requirement: Requirement) -> Sequence[DeviceAtom]:
    return [atom for atom, _ in requirement.atoms() if isinstance(atom, DeviceAtom)]


def implied_marks(requirement: Requirement, kind: str | None, kinds: Kinds) -> set[str]:
    """The kinds that a test cannot run without, and "gpu" if it cannot run without one."""
    given = _in_case(kind, kinds)

    def fails_without(lost: str) -> bool:
        def assumption(atom: Atom) -> bool | None:
            if not isinstance(atom, DeviceAtom):
                return None
            is_lost = atom.needs_gpu(kinds) if lost == GPU_MARK else atom.kind == lost
            return False if is_lost else given(atom)

        return not requirement.may_hold(assumption)

    if kind is None:
        named = {atom.kind for atom in device_atoms(requirement)} & kinds.keys()
        return set(filter(fails_without, named | {GPU_MARK}))
    if kinds[kind].always_gpu or (requirement.may_hold(given) and fails_without(GPU_MARK)):
        return {kind, GPU_MARK}
    return {kind}
