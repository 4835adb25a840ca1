"""Requirements and their three-valued logic.

Negation is handed down to the atoms, so De Morgan's laws hold by construction and a reason
can always name the atom that failed.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NoReturn

from ..errors import InputError
from ..hardware.machine import Machine
from .verdict import MET, UNJUDGED, Evidence, Verdict

# Whether an atom holds or fails on every machine in question; None if it may do either.
type Assumption = Callable[[Atom], bool | None]


class Cost(IntEnum):
    """The order of evaluation. Facts follow modules because they tend to import them."""

    DEVICES = 0
    ENVIRONMENT = 1
    MODULE = 2
    FACT = 3
    FREE_MEMORY = 4


class Requirement:
    """Something that a test needs. Combine with `&`, `|` and `~`."""

    def judge(self, evidence: Evidence, negated: bool = False) -> Verdict:
        raise NotImplementedError

    def may_hold(self, assumption: Assumption, negated: bool = False) -> bool:
        """Whether any machine that fits the assumption could meet this. Probes nothing."""
        raise NotImplementedError

    def atoms(self, negated: bool = False) -> Iterator[tuple[Atom, bool]]:
        """Each atom, and whether it stands under an odd number of `~`."""
        raise NotImplementedError

    def replace_atoms(self, change: Callable[[Atom], Requirement]) -> Requirement:
        raise NotImplementedError

    def canonical(self) -> Requirement:
        """The form for reports, in which `a & b`, `b & a` and `a & b & a` are one."""
        return self

    def conjuncts(self) -> tuple[Requirement, ...]:
        return self.parts if isinstance(self, Combination) and self.needs_all else (self,)

    def cost(self) -> Cost:
        return max((atom.cost() for atom, _ in self.atoms()), default=Cost.DEVICES)

    def __and__(self, other: Requirement | str) -> Requirement:
        return all_of([self, as_requirement(other)])

    def __or__(self, other: Requirement | str) -> Requirement:
        return any_of([self, as_requirement(other)])

    def __rand__(self, other: str) -> Requirement:
        return as_requirement(other) & self

    def __ror__(self, other: str) -> Requirement:
        return as_requirement(other) | self

    def __invert__(self) -> Requirement:
        return self.part if isinstance(self, Not) else Not(self)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"the requirement {self} has no truth value: combine requirements with &, | and ~, "
            "and ask hw.meets(requirement) for a bool"
        )

    def __repr__(self) -> str:
        return f"<Requirement {self}>"


class Atom(Requirement):
    """A requirement with no parts, such as `cuda(">=9.0")` or `module("triton")`."""

    def need(self, evidence: Evidence) -> str:
        """What follows "needs" in a skip reason."""
        raise NotImplementedError

    def find(self, evidence: Evidence, negated: bool) -> Verdict:
        """Whether the atom itself holds. Negation may only widen where it looks."""
        raise NotImplementedError

    def kinds_to_probe(self, machine: Machine, negated: bool) -> Iterable[str]:
        return ()

    def cost(self) -> Cost:
        return Cost.DEVICES

    def judge(self, evidence: Evidence, negated: bool = False) -> Verdict:
        verdict = self.find(evidence, negated)
        if not negated:
            is_met = verdict.status == "met"
            return verdict if is_met else verdict._replace(need=self.need(evidence))
        if verdict.status == "unmet" or verdict.assumed:
            return UNJUDGED if verdict.assumed else MET
        status = "unmet" if verdict.status == "met" else verdict.status
        need = f"anything but {self.need(evidence)}"
        return Verdict(status, need, verdict.found, negated=True, states=verdict.states)

    def may_hold(self, assumption: Assumption, negated: bool = False) -> bool:
        return assumption(self) is not negated

    def atoms(self, negated: bool = False) -> Iterator[tuple[Atom, bool]]:
        yield self, negated

    def replace_atoms(self, change: Callable[[Atom], Requirement]) -> Requirement:
        return change(self)


@dataclass(frozen=True, repr=False)
class Text(Atom):
    """A requirement in the text form. It is read when it is used, by the names known then."""

    text: str

    def __str__(self) -> str:
        return self.text if self.text.isidentifier() else f"({self.text})"


def as_requirement(value: object) -> Requirement:
    if isinstance(value, Requirement):
        return value
    if not isinstance(value, str):
        raise InputError(f"expected a requirement or its text, not {value!r}")
    return Text(value)


@dataclass(frozen=True, repr=False)
class Wrapper(Requirement):
    """A requirement with one part."""

    part: Requirement

    def may_hold(self, assumption: Assumption, negated: bool = False) -> bool:
        return self.part.may_hold(assumption, negated)

    def atoms(self, negated: bool = False) -> Iterator[tuple[Atom, bool]]:
        return self.part.atoms(negated)

    def replace_atoms(self, change: Callable[[Atom], Requirement]) -> Requirement:
        return replace(self, part=self.part.replace_atoms(change))

    def canonical(self) -> Requirement:
        return self.part.canonical()

    def __str__(self) -> str:
        return str(self.part)


class Not(Wrapper):
    """`~part`."""

    def judge(self, evidence: Evidence, negated: bool = False) -> Verdict:
        return self.part.judge(evidence, not negated)

    def may_hold(self, assumption: Assumption, negated: bool = False) -> bool:
        return self.part.may_hold(assumption, not negated)

    def atoms(self, negated: bool = False) -> Iterator[tuple[Atom, bool]]:
        return self.part.atoms(not negated)

    def canonical(self) -> Requirement:
        return ~self.part.canonical()

    def __str__(self) -> str:
        return f"~({self.part})" if isinstance(self.part, Combination) else f"~{self.part}"


@dataclass(frozen=True, repr=False)
class Explained(Wrapper):
    """A gate with a `reason=`."""

    note: str

    def judge(self, evidence: Evidence, negated: bool = False) -> Verdict:
        return self.part.judge(evidence, negated)._replace(note=self.note)


@dataclass(frozen=True, repr=False)
class Combination(Requirement):
    """Parts joined by `&` or by `|`."""

    parts: tuple[Requirement, ...]
    needs_all: bool

    def judge(self, evidence: Evidence, negated: bool = False) -> Verdict:
        parts = sorted(self.parts, key=lambda part: part.cost())
        verdicts = (part.judge(evidence, negated) for part in parts)
        if self.needs_all == negated:
            return either(verdicts)
        if (evidence.software or evidence.free_memory) and self.cost() > Cost.DEVICES:
            # However the parts nest, a missing device must be found before anything is imported.
            by_devices = self.judge(evidence.devices_only(), negated)
            if by_devices.status in ("unmet", "unreported"):
                return by_devices
        return both(verdicts)

    def may_hold(self, assumption: Assumption, negated: bool = False) -> bool:
        combine = any if self.needs_all == negated else all
        return combine(part.may_hold(assumption, negated) for part in self.parts)

    def atoms(self, negated: bool = False) -> Iterator[tuple[Atom, bool]]:
        for part in self.parts:
            yield from part.atoms(negated)

    def replace_atoms(self, change: Callable[[Atom], Requirement]) -> Requirement:
        return _combine((part.replace_atoms(change) for part in self.parts), self.needs_all)

    def canonical(self) -> Requirement:
        flat = _flatten((part.canonical() for part in self.parts), self.needs_all)
        distinct = {(part.cost(), str(part)): part for part in flat}
        return _combine((distinct[key] for key in sorted(distinct)), self.needs_all)

    def __str__(self) -> str:
        texts = (
            f"({part})" if len(self.parts) > 1 and _is_alternative(part) else str(part)
            for part in self.parts
        )
        return (" & " if self.needs_all else " | ").join(texts)


def _is_alternative(part: Requirement) -> bool:
    while isinstance(part, Wrapper) and not isinstance(part, Not):
        part = part.part
    return isinstance(part, Combination) and not part.needs_all


def _flatten(parts: Iterable[Requirement], needs_all: bool) -> Iterator[Requirement]:
    for part in parts:
        if isinstance(part, Combination) and part.needs_all == needs_all:
            yield from part.parts
        else:
            yield part


def _combine(parts: Iterable[Requirement], needs_all: bool) -> Requirement:
    flat = tuple(_flatten(parts, needs_all))
    return flat[0] if len(flat) == 1 else Combination(flat, needs_all)


def all_of(parts: Iterable[Requirement]) -> Requirement:
    return _combine(parts, needs_all=True)


def any_of(parts: Iterable[Requirement]) -> Requirement:
    return _combine(parts, needs_all=False)


NO_REQUIREMENT = all_of([])


def both(verdicts: Iterable[Verdict]) -> Verdict:
    """Stops at the first unmet verdict."""
    unknown, met = None, []
    for verdict in verdicts:
        if verdict.status == "unmet":
            return verdict
        if verdict.status == "met":
            met.append(verdict)
        elif unknown is None or verdict.doubt() > unknown.doubt():
            unknown = verdict
    return unknown or Verdict(
        "met",
        devices=tuple(device for verdict in met for device in verdict.devices),
        target=met[0].target if met else None,
        assumed=any(verdict.assumed for verdict in met),
    )


def either(verdicts: Iterable[Verdict]) -> Verdict:
    """Stops at the first met verdict."""
    failed = []
    for verdict in verdicts:
        if verdict.status == "met":
            return verdict
        failed.append(verdict)
    # "Anything but A or B" would read as neither, so a negated need goes last and stands apart.
    failed.sort(key=lambda verdict: verdict.negated)
    negated = failed[-1].negated
    return Verdict(
        max(failed, key=Verdict.doubt).status,
        (", or else " if negated else " or ").join(dict.fromkeys(one.need for one in failed)),
        tuple(dict.fromkeys(finding for verdict in failed for finding in verdict.found)),
        note=failed[0].note,
        negated=negated,
        states=tuple(state for verdict in failed for state in verdict.states),
    )
