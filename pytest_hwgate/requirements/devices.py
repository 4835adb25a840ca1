"""The atoms that speak of devices: `cuda(...)`, `opencl(...)`, `gpu(...)` and the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from ..errors import DriverError, GateError, InputError, unknown_name
from ..hardware.kind import HOST, Kind, Kinds, NoArchGates
from ..hardware.machine import Machine, Runtime
from ..hardware.target import Target
from ..kinds import BUILT_IN
from . import arguments
from .filters import FILTERS, Filters, Finding, at_least
from .logic import Atom, Cost, either
from .verdict import UNJUDGED, Evidence, Status, Verdict

_STATUS: dict[bool | None, Status] = {True: "met", False: "unmet", None: "unreported"}


@dataclass(frozen=True, repr=False)
class DeviceAtom(Atom):
    """Any device of a kind. Call it to narrow it down.

    It has no `__name__`, so pytest never mistakes it for the test that a mark decorates.
    """

    kind: str
    definition: Kind = field(hash=False)  # For its arguments. A device is judged by its own.
    archs: tuple[str, ...] = ()
    count: int = 1
    filters: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, kind: Kind) -> DeviceAtom:
        return cls(kind.name, kind)

    @arguments.remembered
    def __call__(self, /, *archs: str, count: int = 1, **filters: Unpack[Filters]) -> DeviceAtom:
        if not self.is_plain():
            raise InputError(f"{self} already has its arguments; as a gate, it goes in requires_hw")
        given: dict[str, Any] = dict(filters)
        for keyword in given.keys() - FILTERS.keys():
            raise unknown_name(f"argument of {self.kind}", keyword, ["count", *FILTERS])
        checked = {
            key: rule.check(f"{key}=", given[key])
            for key, rule in FILTERS.items()
            if given.get(key) is not None
        }
        if "platform" in checked and "platform" not in self.definition.keys:
            raise InputError(f"{self.kind} has no platforms, so it takes no platform=")
        if "driver_version" in checked and not self.may_have("driver_version"):
            raise InputError(f"{self.kind} reports no driver version; version= is the API's")
        for feature in checked.get("supports", ()):
            self.check_feature(feature)
        return replace(
            self,
            archs=self.definition.archs.patterns(self.kind, archs),
            count=arguments.whole_number("count=", count),
            filters=tuple(checked.items()),
        )

    def may_have(self, key: str) -> bool:
        return key in self.definition.keys

    def check_feature(self, feature: str) -> None:
        if not self.definition.may_report(feature):
            raise unknown_name(f"{self.kind} feature", feature, self.definition.features or ())

    def for_kinds(self, kinds: Kinds) -> DeviceAtom:
        """The atom in a session, whose conftest may have put its own kind under this name."""
        return self if self.kind in kinds else replace(self, kind=kinds.find(self.kind).name)

    def __str__(self) -> str:
        count = [("count", self.count)] if self.count > 1 else []
        return arguments.call_text(self.kind, self.archs, [*count, *self.filters])

    def is_plain(self) -> bool:
        return not self.archs and self.count == 1 and not self.filters

    def cost(self) -> Cost:
        return Cost.FREE_MEMORY if "free_memory" in dict(self.filters) else Cost.DEVICES

    def could_match(self, kind: Kind) -> bool:
        """Whether a device of this kind could meet the atom on some machine."""
        return kind.name == self.kind

    def needs_gpu(self, kinds: Kinds) -> bool:
        return kinds[self.kind].always_gpu or ("type", "gpu") in self.filters

    def kinds_to_search(self, machine: Machine, negated: bool) -> Sequence[str]:
        return [self.kind]

    def kinds_to_probe(self, machine: Machine, negated: bool) -> Iterable[str]:
        searched = self.kinds_to_search(machine, negated)
        return [kind for kind in searched if negated or kind in machine.targets.kinds]

    def subject(self, machine: Machine) -> str:
        label = machine.kinds[self.kind].label
        return label if self.count == 1 else f"{self.count} {label} devices"

    def need(self, evidence: Evidence) -> str:
        subject = self.subject(evidence.machine)
        if self.archs:
            subject += (
                f"{' of' if self.count > 1 else ''} {self.definition.archs.describe(self.archs)}"
            )
        filters = " and ".join(FILTERS[key].need(value) for key, value in self.filters)
        return f"{subject} with {filters}" if filters else subject

    def find(self, evidence: Evidence, negated: bool) -> Verdict:
        own, machine = evidence.kind, evidence.machine
        if own and evidence.is_whole_run:
            searched = self.kinds_to_search(machine, negated)
            if not any(machine.build.drives(machine.kinds[kind]) for kind in searched):
                return self.find(evidence.off_device(), negated)
            if own not in searched:
                self._refuse_a_question_for_the_host(own)
                return Verdict("unmet", found=(f"the run's device is {evidence.device or own}",))
        elif own and not self.could_match(machine.kinds[own]):
            return Verdict("unmet", found=(f"this is the {own} case",))
        kinds = [own] if own else self.kinds_to_search(evidence.machine, negated)
        kinds = sorted(kinds, key=lambda kind: kind in evidence.assumed_kinds)
        failed = []
        try:
            for kind in kinds:
                if (verdict := self._find_in(kind, evidence, negated)).status == "met":
                    return verdict
                failed.append(verdict)
        except DriverError as error:
            return Verdict("broken", found=(str(error),), states=("broken",))
        if any({"available", "incomplete"} & {*verdict.states} for verdict in failed):
            failed = [verdict for verdict in failed if verdict.states != ("absent",)]
        return either(failed)

    def _refuse_a_question_for_the_host(self, own: str) -> None:
        for key, value in self.filters if self.kind == HOST else ():
            if key in ("memory", "free_memory"):
                raise GateError(
                    f"{self} asks about the run's device, which is {own}; "
                    f"for the host's memory, write host({key}={value!r})"
                )

    def _find_in(self, kind: str, evidence: Evidence, negated: bool) -> Verdict:
        if kind in evidence.assumed_kinds:
            return UNJUDGED
        machine = evidence.machine
        runtime = machine.runtime_even_if_unlisted(kind) if negated else machine.runtime(kind)
        if kind == HOST and (evidence.device or (runtime.state == "absent" and not evidence.kind)):
            runtime = machine.host()  # The test runs there, whatever its framework computes on.
        if not runtime.devices:
            missing = Verdict.unavailable(runtime)
            if not machine.is_worth_a_mention(runtime) and kind != self.kind:
                return Verdict("unmet")
            # The project did not ask for an unlisted kind, so its fault is no error.
            is_unasked = missing.status == "broken" and kind not in machine.targets.kinds
            return missing._replace(status="unreported") if is_unasked else missing
        verdict = self._find_among(runtime, evidence)
        could_suffice = self.count <= len(runtime.devices) + runtime.lost
        return verdict.minding_losses(runtime) if could_suffice and not negated else verdict

    def _find_among(self, runtime: Runtime, evidence: Evidence) -> Verdict:
        kind, devices = runtime.kind, runtime.devices
        if len(devices) < self.count:
            return Verdict("unmet", found=(runtime.describe_count(),), states=("available",))
        own = evidence.device
        # A test will use its own device, or else the first ones.
        used = [own] if own else list(devices[: self.count])
        findings = [(device, *self._judge_device(device, evidence)) for device in used]
        device, passes, detail = min(findings, key=lambda one: (False, None, True).index(one[1]))
        found = f"{device} is {device.describe()} {detail}".rstrip()
        if not passes:
            hint = () if own else self._hint(devices, evidence)
            return Verdict(_STATUS[passes], found=(found, *hint), states=("available",))
        if len(used) < self.count:
            used += [peer for peer in self._passing(devices, evidence) if peer != own]
            if len(used) < self.count:
                return Verdict("unmet", found=(f"only {len(used)} of the {kind} devices would do",))
        assumed = not evidence.free_memory and self.cost() is Cost.FREE_MEMORY
        return Verdict("met", found=(found,), devices=tuple(used[: self.count]), assumed=assumed)

    def _judge_device(self, device: Target, evidence: Evidence) -> Finding:
        worst: Finding = (True, "")
        for passes, detail in self.findings(device, evidence):
            if passes is False:
                return passes, detail
            if passes is None and worst[0]:
                worst = passes, detail
        return worst

    def findings(self, device: Target, evidence: Evidence) -> Iterator[Finding]:
        if self.archs:
            matches = device.definition.archs.matches(device.attrs, self.archs)
            yield matches, "and does not report its architecture" if matches is None else ""
        for key, value in self.filters:
            yield FILTERS[key].judge(device, value)
        if evidence.free_memory and (wanted := dict(self.filters).get("free_memory")):
            yield at_least(evidence.free_memory(device), wanted, "free memory")

    def _passing(self, devices: Iterable[Target], evidence: Evidence) -> list[Target]:
        return [device for device in devices if self._judge_device(device, evidence)[0]]

    def _hint(self, devices: Sequence[Target], evidence: Evidence) -> tuple[str, ...]:
        others = self._passing(devices, evidence)[: self.count] if len(devices) > self.count else []
        if len(others) < self.count:
            return ()
        how = "take the target fixture"
        if masks := [device.mask for device in others if device.mask]:
            how = f"set {masks[0][0]}={','.join(entry for _, entry in masks)} or {how}"
        more = f" and {self.count - 1} more" if self.count > 1 else ""
        return (f"{others[0]}, {others[0].describe()},{more} would do: {how}",)


@dataclass(frozen=True, repr=False)
class AnyKind(DeviceAtom):
    """A device of one of several kinds."""

    known_kinds: Callable[[], Kinds] = field(default=Kinds, compare=False)

    @classmethod
    def named(cls, name: str, label: str, known_kinds: Callable[[], Kinds]) -> DeviceAtom:
        return cls(name, Kind(name, label, "", archs=NoArchGates()), known_kinds=known_kinds)

    def check_feature(self, feature: str) -> None:
        """Against every kind that is known by now, a conftest's included."""
        kinds = self.known_kinds()
        if any(kind.features is None for kind in kinds.values() if kind.name not in BUILT_IN):
            return
        known = tuple(
            dict.fromkeys(name for kind in kinds.values() for name in kind.features or ())
        )
        if not self.definition._replace(features=known).may_report(feature):
            raise unknown_name(f"{self.kind} feature", feature, known)

    def may_have(self, key: str) -> bool:
        return True

    def for_kinds(self, kinds: Kinds) -> DeviceAtom:
        return self

    def needs_gpu(self, kinds: Kinds) -> bool:
        return True

    def subject(self, machine: Machine) -> str:
        label = self.definition.label
        article = "an" if label.startswith("a") else "a"
        return f"{article} {label}" if self.count == 1 else f"{self.count} {label}s"


class AnyGpu(AnyKind):
    """A device of type gpu, among the kinds that the project listed."""

    def could_match(self, kind: Kind) -> bool:
        return kind.name != HOST

    def kinds_to_search(self, machine: Machine, negated: bool) -> Sequence[str]:
        # A laptop's integrated GPU, seen through OpenCL or Vulkan, must not start a PyTorch test.
        usual = [kind.name for kind in machine.kinds.values() if kind.default_gpu]
        listed = [k for k in machine.targets.kinds if k != HOST] if machine.targets.source else []
        return list(dict.fromkeys(listed + usual)) if negated or not listed else listed

    def find(self, evidence: Evidence, negated: bool) -> Verdict:
        verdict = super().find(evidence, negated)
        found_none = verdict.status == "unmet" and {*verdict.states} <= {"absent", "hidden"}
        if found_none and not evidence.kind and not evidence.machine.targets.source:
            hint = "to count other kinds of GPU, list them in --hw-targets"
            return verdict._replace(found=(*verdict.found, hint))
        return verdict

    def findings(self, device: Target, evidence: Evidence) -> Iterator[Finding]:
        yield FILTERS["type"].judge(device, "gpu")
        yield from super().findings(device, evidence)


class AnyAccelerator(AnyKind):
    """A real device of a kind that frameworks compute on."""

    def could_match(self, kind: Kind) -> bool:
        return kind.accelerator

    def kinds_to_search(self, machine: Machine, negated: bool) -> Sequence[str]:
        kinds = [kind.name for kind in machine.kinds.values() if _is_driven(kind, machine)]
        listed = [kind for kind in kinds if kind in machine.targets.kinds]
        return kinds if negated or not listed else listed

    def findings(self, device: Target, evidence: Evidence) -> Iterator[Finding]:
        if not _is_driven(device.definition, evidence.machine):
            yield False, f"which {evidence.machine.build.name} does not drive"
        yield device.type not in ("cpu", "virtual"), f"of type {device.type}"
        yield from super().findings(device, evidence)


def _is_driven(kind: Kind, machine: Machine) -> bool:
    return kind.accelerator and machine.build.drives(kind)
