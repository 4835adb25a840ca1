"""What a kind of device is. The built-in ones are in the package `kinds`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ..errors import InputError, unknown_name
from ..text import parse_size, required_text

type Attrs = Mapping[str, Any]
type Mask = tuple[str, str]  # A visibility variable, and the entry that selects one device in it.

_EMPTY: Mapping[str, Any] = {}

HOST = "cpu"  # The kind that also describes the machine itself.
DEVICE_TYPES = ("gpu", "cpu", "virtual", "other")
# Features that are spelled alike for every kind.
SCALAR_TYPES = ("float16", "float64", "int8", "int16", "int64", "8bit_buffer", "16bit_buffer")
TENSOR_TYPES = ("bf16", "fp8", "fp4", "tf32")

COMMON_SCHEMA: Mapping[str, type] = {
    "name": str,
    "vendor": str,
    "type": str,
    "arch": str,
    "version": str,
    "total_memory": int,
    "compute_units": int,
    "max_threads_per_block": int,
    "max_shared_memory_per_block": int,
    "thread_warp_size": int,
    "features": list,
    "integrated": bool,
}


class Archs:
    """How a kind's architectures are spelled and matched. This default takes names and globs."""

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def name(self, text: str) -> str:
        """The one spelling of a device's architecture."""
        return text.strip().lower()

    def patterns(self, kind: str, given: Sequence[object]) -> tuple[str, ...]:
        """Checks the positional arguments of a gate."""
        return tuple(required_text(f"an architecture of {kind}", one).lower() for one in given)

    def describe(self, patterns: Sequence[str]) -> str:
        return " or ".join(patterns)

    def matches(self, device: Attrs, patterns: Sequence[str]) -> bool | None:
        """None if the device does not say."""
        own = device.get("arch")
        return None if own is None else any(fnmatchcase(own, pattern) for pattern in patterns)

    def runs(self, device: Attrs, arch: str) -> bool | None:
        """Whether code that was built for `arch` runs on the device."""
        own = device.get("arch")
        return None if own is None else bool(own == arch.partition(":")[0])


class NoArchGates(Archs):
    """For the kinds whose gates take no positional argument."""

    def patterns(self, kind: str, given: Sequence[object]) -> tuple[str, ...]:
        for value in given:
            raise InputError(f"{kind} takes only keyword arguments, such as count=2; got {value!r}")
        return ()


class Profile(NamedTuple):
    """A built-in machine for --hw-as: its device, and how its host differs from Linux on x86."""

    device: Attrs
    host: Attrs = _EMPTY


def limits(threads: int, shared_memory: int, warp: int) -> Attrs:
    """Defaults for a device that does not say: what any device of its kind can do."""
    return {
        "max_threads_per_block": threads,
        "max_shared_memory_per_block": shared_memory,
        "thread_warp_size": warp,
    }


def rotate_masks(masks: Sequence[Mask], turn: int, _taken: Mapping[str, str]) -> dict[str, str]:
    """The variables that make `masks[turn % len(masks)]` a worker's first device.

    `turn` passes the end for a device's second worker, and `_taken` are other kinds' variables.
    A kind's own function may also hide devices, or refuse a worker with InputError.
    """
    entries = [entry for _, entry in masks]
    first = turn % len(entries)
    return {masks[0][0]: ",".join(entries[first:] + entries[:first])}


def _plain_feature_name(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def _no_attrs(_device: Attrs) -> Attrs:
    return {}


class Kind(NamedTuple):
    """A runtime, such as CUDA: how to find its devices, and the rules that they follow."""

    name: str
    label: str
    probe: str  # "module:function", which runs in a process of its own.
    probe_arguments: Callable[[], list[Any]] = list  # What only pytest's own process can tell it.
    # Why the kind is absent, where that is plain without its driver. The probe is then spared.
    absence: Callable[[], str | None] | None = None
    free_memory: str | None = None  # A second probe, of one device's identity.
    aliases: tuple[str, ...] = ()
    keys: Mapping[str, type] = _EMPTY  # Attributes beyond the common ones.
    defaults: Attrs = _EMPTY
    # Prefixes of the variables that change what the probe finds. None stands for all.
    variables: tuple[str, ...] | None = None
    always_gpu: bool = False  # Needing it implies the `gpu` mark.
    accelerator: bool = False
    default_gpu: bool = False  # `gpu()` looks at it when there is no target list.
    default_case: bool = True  # `target` has a case for it when there is no target list.
    is_rare: bool = False  # Where it is absent, reports and profiles do not mention it.
    # What each framework that drives it calls a device, such as {"torch": "cuda:{index}"}.
    frameworks: Mapping[str, str] = _EMPTY
    # Why a device cannot run a framework that was built for this toolkit version and for these
    # architectures, if it cannot.
    build_problem: Callable[[str, Sequence[str], Attrs], str | None] | None = None
    archs: Archs = Archs()
    features: tuple[str, ...] | None = None  # Names or globs that a gate may ask for; None for any.
    feature_name: Callable[[str], str] = _plain_feature_name
    # These two apply today's tables, also to a device from an old profile.
    derived_attrs: Callable[[Attrs], Attrs] = _no_attrs
    known_features: Callable[[Attrs], Mapping[str, bool | None]] = _no_attrs
    # What --hw-spread sets for one worker. See `rotate_masks`.
    spread: Callable[[Sequence[Mask], int, Mapping[str, str]], dict[str, str]] | None = None
    profiles: Mapping[str, Profile] = _EMPTY
    platform_aliases: Mapping[str, str] = _EMPTY  # What people call a platform, by its own name.
    # By library: finds the library's own object for a device, and its name, in this process.
    openers: Mapping[str, Callable[[Attrs], tuple[Any, str]]] = _EMPTY

    def schema(self) -> Mapping[str, type]:
        return {**COMMON_SCHEMA, **self.keys}

    def torch_name(self) -> str:
        """PyTorch's device type, such as "cuda" for ROCm; empty if it has no fixed one."""
        name = self.frameworks.get("torch", "").partition(":")[0]
        return name if name.isidentifier() else ""

    def may_report(self, feature: str) -> bool:
        name = self.feature_name(feature)
        return self.features is None or any(fnmatchcase(name, known) for known in self.features)


class Backend(NamedTuple):
    """A framework's own name for a way to run on a kind."""

    name: str
    kind: str | None  # None if it needs no device.
    is_gpu: bool = False


class Kinds(dict[str, Kind]):
    """The registered kinds by name."""

    backends: Mapping[str, Backend] = _EMPTY  # The framework's, by their names in lower case.

    def with_backends(self, backends: Iterable[Backend]) -> Kinds:
        kinds = Kinds(self)
        kinds.backends = {backend.name.lower(): backend for backend in backends}
        return kinds

    def find(self, spelling: object) -> Kind:
        if not isinstance(spelling, str):
            raise InputError(f"a target kind is a name such as 'cuda', not {spelling!r}")
        name = spelling.strip().lower()
        for kind in self.values():
            if name == kind.name or name in kind.aliases:
                return kind
        usual = (name for name, kind in self.items() if not (kind.is_rare or name in self.backends))
        problem = unknown_name("target kind", spelling, [*self.backends, *usual])
        raise InputError(f"{problem}. A conftest can register another with add_kind")


_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list of text or numbers",
}


def check_attrs(
    kind: Kind, attrs: Mapping[str, Any], schema: Mapping[str, type] | None
) -> dict[str, Any]:
    """Canonical, hashable attributes. With no schema, keys beyond the common ones pass."""
    checked = {}
    for spelling, value in attrs.items():
        key = str(spelling).strip().lower().replace("-", "_")
        if schema is not None and key not in schema:
            raise unknown_name(f"{kind.name} key", spelling, sorted(schema))
        if value is not None:
            expected = (schema or COMMON_SCHEMA).get(key, type(value))
            checked[key] = _check_value(kind, key, value, expected)
    return checked


def _check_value(kind: Kind, key: str, value: Any, expected: type) -> Any:
    if key == "compute_version":
        return _compute_version(value)
    if expected is int and "memory" in key and isinstance(value, str):
        value = parse_size(value)[0]
    if expected is list and isinstance(value, tuple | set | frozenset):
        value = list(value)
    if expected is float and type(value) is int:
        value = float(value)
    if not _has_type(value, expected):
        wanted = _TYPE_NAMES.get(expected, "text, a number or a list")
        raise InputError(f"{kind.name} key {key!r} must be {wanted}, not {value!r}")
    if COMMON_SCHEMA.get(key) is int and value <= 0:
        raise InputError(f"{kind.name} key {key!r} must be above 0, not {value}")
    if key == "arch":
        return kind.archs.name(value)
    if key == "features":
        return frozenset(str(feature).strip().lower() for feature in value)
    if key == "type":
        value = value.strip().lower()
        if value not in DEVICE_TYPES:
            raise unknown_name("device type", value, DEVICE_TYPES)
    return tuple(value) if expected is list else value


def _has_type(value: Any, expected: type) -> bool:
    if isinstance(value, list) and not all(isinstance(part, str | int | float) for part in value):
        return False
    return type(value) is expected and expected in _TYPE_NAMES


def _compute_version(value: object) -> tuple[int, int]:
    text = ".".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"\s*(\d\d?)\.(\d)\s*", text)
    if not match:
        raise InputError(f"'compute_version' must be a pair such as [9, 0], not {value!r}")
    return int(match[1]), int(match[2])


class NamedArchs(Archs):
    """Refuses a gate that matches no name, since it would skip on every machine."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = tuple(names)

    def patterns(self, kind: str, given: Sequence[object]) -> tuple[str, ...]:
        patterns = super().patterns(kind, given)
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in self._names):
                raise unknown_name(f"{kind} architecture", pattern, self._names)
        return patterns
