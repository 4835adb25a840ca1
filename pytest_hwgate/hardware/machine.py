"""What detection found: a state and the devices for each runtime."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

from ..errors import GateError, InputError, unknown_name
from ..text import counted, plain
from .kind import HOST, Kind, Kinds, check_attrs
from .target import Target
from .target_list import TargetList

State = Literal["available", "absent", "hidden", "disabled", "broken"]


class Runtime(NamedTuple):
    """The state of one kind on one machine, and its devices."""

    kind: str
    state: State
    devices: tuple[Target, ...] = ()
    detail: str = ""
    is_users_fault: bool = False  # The project's own check raised, which no setting makes a skip.
    lost: int = 0  # How many more devices it should have. `detail` names them.

    @classmethod
    def from_data(cls, kind: str, data: Any, kinds: Kinds) -> Runtime:
        """From a probe's answer or a saved file. A kind not in `kinds` keeps all its keys."""
        state: Any = str(data.get("state") if isinstance(data, dict) else data).strip().lower()
        if not isinstance(data, dict) or state not in get_args(State):
            raise unknown_name(f"state of {kind}", state, get_args(State))
        listed = data.get("devices", [])
        if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
            raise InputError(f"the devices of {kind} must be a list of objects, not {listed!r}")
        if bool(listed) != (state == "available"):
            raise InputError(f"{kind} is {state}, yet has {len(listed)} devices")
        definition = kinds.get(kind) or Kind(kind, kind, "")
        schema = definition.schema() if kind in kinds else None
        devices = []
        for index, attrs in enumerate(map(dict, listed)):
            identity, mask = attrs.pop("identity", None), attrs.pop("mask", None)
            if not isinstance(identity, str | None):
                raise InputError(f"a {kind} device's identity must be text, not {identity!r}")
            if mask and not (isinstance(mask, list | tuple) and [*map(type, mask)] == [str, str]):
                raise InputError(f"a {kind} device's mask must be two texts, not {mask!r}")
            device = Target.from_attrs(definition, index, check_attrs(definition, attrs, schema))
            devices.append(replace(device, identity=identity, mask=mask and tuple(mask)))
        return cls(kind, state, tuple(devices), str(data.get("detail") or ""))

    def to_data(self) -> dict[str, Any]:
        devices = [device.to_data() for device in self.devices]
        return {"state": self.state, "detail": self.detail, "devices": devices}

    def in_brief(self) -> str:
        """Its models, or else its state. The same for any order of the same cards."""
        devices = sorted(Counter(device.describe() for device in self.devices).items())
        names = [name if count == 1 else f"{count} x {name}" for name, count in devices]
        return ", ".join(names) or self.state

    def with_detail(self, more: str) -> Runtime:
        return self._replace(detail="; ".join(filter(None, [self.detail, more])))

    def fault(self) -> str | None:
        """In brief, what a run's summary must say of it."""
        if self.lost:
            return f"{self.kind} has lost {counted(self.lost, 'device')}"
        return f"{self.kind} is broken" if self.state == "broken" else None

    def describe_count(self) -> str:
        count = f"{self.kind} has {counted(len(self.devices), 'device')}"
        return f"{count} ({self.detail})" if self.detail else count

    def __str__(self) -> str:
        return plain(f"{self.kind} is {self.state}" + (f": {self.detail}" if self.detail else ""))


class ProbedOnUse(Mapping[str, Runtime]):
    """The runtimes of a real machine. Looking one up waits for its probe."""

    def __init__(self, kinds: Kinds, probe: Callable[[str], Runtime]) -> None:
        self._kinds, self._probe = kinds, probe

    def __getitem__(self, kind: str) -> Runtime:
        return self._probe(kind)

    def __contains__(self, kind: object) -> bool:
        return kind in self._kinds

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __len__(self) -> int:
        return len(self._kinds)


class Build:
    """What the tests' framework can use. With no framework, that is everything."""

    name: str | None = None
    label = ""

    def drives(self, kind: Kind) -> bool:
        """Whether some build of it could use the kind."""
        return True

    def lacks(self, kind: str, backend: str = "") -> Runtime | None:
        """The state of a kind, or of one of its backends, that this build cannot use."""
        return None

    def expects(self, kind: str) -> bool:
        """Whether it was built for the kind on purpose."""
        return False

    def problem_with(self, device: Target) -> str | None:
        """Why it cannot run on a device of a kind that it was built for."""
        return None

    def default_kinds(self) -> Sequence[str] | None:
        """The kinds that it has been told to choose its default device from, in order."""
        return None


@dataclass(frozen=True, eq=False, repr=False)
class Machine:
    """A machine's runtimes. In a pytest session each is probed when first asked about."""

    found: Mapping[str, Runtime]
    kinds: Kinds
    targets: TargetList
    simulated: str | None = None  # The profile's name.
    skip_broken: bool = False
    build: Build = field(default_factory=Build)

    def runtime(self, kind: str) -> Runtime:
        """A runtime's state, devices and explanation. Never raises for a broken one."""
        if kind not in self.kinds:
            kind = self.kinds.find(kind).name
        if kind not in self.targets.kinds:
            return Runtime(kind, "disabled", detail=f"it is not listed in {self.targets.source}")
        return self.runtime_even_if_unlisted(kind)

    def runtime_even_if_unlisted(self, kind: str) -> Runtime:
        if lack := self.build.lacks(kind):
            return lack
        runtime = self._found(kind)
        if runtime.devices and (problem := self.build.problem_with(runtime.devices[0])):
            return Runtime(kind, "broken", detail=problem)
        return runtime

    def devices(self, kind: str) -> list[Target]:
        """The devices of a kind. A broken runtime raises, lest it pass for an absent one."""
        runtime = self.runtime(kind)
        if runtime.is_users_fault or (runtime.state == "broken" and not self.skip_broken):
            raise GateError(str(runtime))
        return list(runtime.devices)

    def host(self) -> Runtime:
        """The `cpu` runtime, which describes the host even where it is not a listed target."""
        return self._found(HOST)

    def _found(self, kind: str) -> Runtime:
        if kind not in self.found and self.kinds[kind].is_rare:
            return Runtime(kind, "absent")
        if kind not in self.found:
            why = f"profile {self.simulated} leaves it out" if self.simulated else "not probed"
            return Runtime(kind, "disabled", detail=why)
        return self.found[kind]

    def runtimes(self) -> dict[str, Runtime]:
        """Every runtime, the host first."""
        others = {kind: self.runtime(kind) for kind in self.kinds if kind != HOST}
        shown = {k: one for k, one in others.items() if self.is_worth_a_mention(one)}
        return {HOST: self.host(), **shown}

    def is_worth_a_mention(self, runtime: Runtime) -> bool:
        return runtime.state in ("available", "broken") or not self.kinds[runtime.kind].is_rare

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds the probes' answers, and not the probes."""
        return {**vars(self), "found": self.runtimes(), "build": Build()}

    def __repr__(self) -> str:
        simulated = f", simulated as {self.simulated}" if self.simulated else ""
        return f"<Machine with targets {', '.join(self.targets.kinds)}{simulated}>"
