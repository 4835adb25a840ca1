"""The device atoms that span kinds: `gpu(...)` and `accelerator(...)`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .. import current
from ..errors import unknown_name
from ..hardware.kind import HOST, Kind, Kinds, NoArchGates
from ..hardware.machine import Machine
from ..hardware.target import Target
from ..kinds.built_in import BUILT_IN
from .devices import DeviceAtom
from .filters import FILTERS, Finding
from .verdict import Evidence, Verdict


class AnyKind(DeviceAtom):
    """A device of one of several kinds."""

    @classmethod
    def named(cls, name: str, label: str) -> DeviceAtom:
        return cls.of(Kind(name, label, "", archs=NoArchGates()))

    def check_feature(self, feature: str) -> None:
        """Against every kind that is known by now, a conftest's included."""
        kinds: Kinds = current.sessions[-1].testbed().kinds if current.sessions else BUILT_IN
        if any(kind.features is None for kind in kinds.values() if kind.name not in BUILT_IN):
            return
        known = tuple(
            dict.fromkeys(name for kind in kinds.values() for name in kind.features or ())
        )
        if not self.rules._replace(features=known).may_report(feature):
            raise unknown_name(f"{self.kind} feature", feature, known)

    def for_kinds(self, kinds: Kinds) -> DeviceAtom:
        return self

    def needs_gpu(self, kinds: Kinds) -> bool:
        return True

    def subject(self, machine: Machine) -> str:
        label = self.rules.label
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
        if verdict.status == "unmet" and not evidence.kind and not evidence.machine.targets.source:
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
        if not _is_driven(device.rules, evidence.machine):
            yield False, f"which {evidence.machine.framework} does not drive"
        yield device.type not in ("cpu", "virtual"), f"of type {device.type}"
        yield from super().findings(device, evidence)


def _is_driven(kind: Kind, machine: Machine) -> bool:
    return kind.accelerator and machine.framework in (None, *kind.frameworks)
