"""The run's device: the one on which a suite puts every test that takes no device parameter."""

from dataclasses import replace
from typing import NamedTuple

from ..errors import GateError
from ..hardware.kind import HOST
from ..hardware.machine import Machine
from ..hardware.target_list import TargetSpec
from .device_cases import judge_target
from .logic import Requirement
from .verdict import Evidence, Verdict

AUTO = "auto"


class RunDevice(NamedTuple):
    """The setting. Each machine resolves it for itself."""

    named: TargetSpec | None = None  # None for `auto`.

    def candidates(self, machine: Machine) -> list[str]:
        """The kinds that it may be of, in the order in which the framework would try them."""
        if self.named:
            return [self.named.kind]
        if (order := machine.build.default_kinds()) is not None:
            return list(order)
        # PyTorch prefers an extension's device to its own.
        ranked = sorted(machine.kinds.values(), key=lambda kind: not kind.is_rare)
        return [
            *(one.name for one in ranked if one.accelerator and machine.build.drives(one)),
            HOST,
        ]

    def spec_on(self, machine: Machine) -> TargetSpec:
        """The run is on one backend, so a kind stands for the first of its own that is built in."""
        spec = self.named or TargetSpec(_first_with_a_device(self.candidates(machine), machine))
        if spec.backend:
            return spec
        backends = (one.name for one in machine.kinds.backends.values() if one.kind == spec.kind)
        built = (name for name in backends if not machine.build.lacks(spec.kind, name))
        return spec._replace(backend=next(built, ""))

    def judge(self, requirement: Requirement, evidence: Evidence) -> Verdict:
        """As in a case of that device, whether the target list names its kind or not."""
        machine = evidence.machine
        spec = self.spec_on(machine)
        if spec.kind not in machine.targets.kinds:
            targets = machine.targets._replace(kinds=(*machine.targets.kinds, spec.kind))
            machine = replace(machine, targets=targets)
        evidence = evidence._replace(machine=machine, is_whole_run=True)
        return judge_target(spec, requirement, evidence, gates_pick_device=False, is_listed=True)


def judge_without_a_case(requirement: Requirement, evidence: Evidence) -> Verdict:
    """On the run's device if there is one, and else on the machine. In a case, on its device."""
    if evidence.run_device is None or evidence.kind:
        return requirement.judge(evidence)
    return evidence.run_device(requirement, evidence)


def _first_with_a_device(kinds: list[str], machine: Machine) -> str:
    """A broken accelerator is picked too, so that the run stops."""
    for kind in kinds:
        runtime = machine.runtime_even_if_unlisted(kind)
        if runtime.state == "broken" or (runtime.devices and runtime.devices[0].type != "virtual"):
            break
    return kind


def framework_name_of(spec: TargetSpec, verdict: Verdict, framework: str | None) -> str:
    """What the framework calls the run's device, which the verdict holds."""
    if verdict.target is None:
        raise GateError(f"there is no default device: it {verdict.reason()}")
    target = verdict.target
    usual = f"{spec.backend}:{{index}}" if spec.backend else target.kind
    spelling = target.definition.frameworks.get(framework or "", usual)
    name = spelling.format_map(target.attrs)
    return name if spec.device_index is not None or target.index else name.partition(":")[0]
