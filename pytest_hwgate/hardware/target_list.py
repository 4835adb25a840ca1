"""The targets that a project asks for, before any device is known."""

from __future__ import annotations

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ..errors import InputError
from ..text import required_text
from .kind import Kinds, check_attrs
from .target import Target


class TargetSpec(NamedTuple):
    """One entry of a target list: a kind, and maybe a device and values of the project's own."""

    kind: str
    device_index: int | None = None
    given: tuple[tuple[str, Any], ...] = ()
    picked: str = ""  # Part of the name of a device or of its platform, in place of an index.
    as_process_counts: bool = False  # The test hands the index to a framework, as it is.

    @classmethod
    def parse(cls, entry: object, kinds: Kinds) -> TargetSpec:
        """From "cuda", "cuda:1", a config, a Target, or anything with `.kind.name`."""
        if isinstance(entry, str):
            specs = parse_targets(entry, kinds)
            if len(specs) != 1:
                raise InputError(f"{entry!r} must name exactly one target")
            return specs[0]
        if isinstance(entry, Target):
            entry = entry.to_config()
        if not isinstance(entry, Mapping):
            return cls(kinds.find(getattr(getattr(entry, "kind", None), "name", entry)).name)
        config = {str(key).strip().lower(): value for key, value in entry.items()}
        if "kind" not in config:
            raise InputError(f"the target {dict(entry)!r} has no 'kind'")
        kind = kinds.find(config.pop("kind"))
        if isinstance(config.get("from_device"), str):
            picked = required_text("'from_device'", config.pop("from_device")).lower()
            if not re.search("[a-z]", picked):
                raise InputError(f"{picked!r} is neither a name nor a whole number, as an index is")
            return cls.parse({**config, "kind": kind.name}, kinds)._replace(picked=picked)
        given = check_attrs(kind, config, {**kind.schema(), "from_device": int})
        index = given.pop("from_device", None)
        if index is not None and index < 0:
            raise InputError(f"'from_device' must be 0 or more, not {index}")
        return cls(kind.name, index, tuple(sorted(given.items())))

    def __str__(self) -> str:
        which = self.picked if self.device_index is None else str(self.device_index)
        return f"{self.kind}:{which}" if which else self.kind

    def names_a_device(self) -> bool:
        return self.device_index is not None or bool(self.picked)

    def admits(self, device: Target) -> bool:
        if self.picked:
            names = [(device.name or "").lower(), *device.platform_names()]
            return any(fnmatchcase(name, f"*{self.picked}*") for name in names)
        index = device.index if self.as_process_counts else device.listed_index
        return self.device_index in (None, index)

    def shape(self, device: Target) -> Target:
        """The Target that a test receives: given values, then the device's, then defaults."""
        own = device.attrs
        defaults = device.definition.defaults
        unreported = {key: value for key, value in defaults.items() if own.get(key) is None}
        return device.with_attrs({**unreported, **dict(self.given)})


class TargetList(NamedTuple):
    """The cases of a `target` test, and the kinds that gates may look at."""

    specs: tuple[TargetSpec, ...]
    kinds: tuple[str, ...]
    source: str | None = None  # The setting that gave the list; None for the default.

    @classmethod
    def default(cls, kinds: Kinds, framework: str | None = None) -> TargetList:
        cases = (
            TargetSpec(kind.name)
            for kind in kinds.values()
            if (framework in kind.frameworks if framework else kind.default_case)
        )
        return cls(tuple(cases), tuple(kinds))

    @classmethod
    def of(cls, specs: tuple[TargetSpec, ...], source: str) -> TargetList:
        return cls(specs, tuple(dict.fromkeys(spec.kind for spec in specs)), source)

    def confine(self, spec: TargetSpec) -> list[TargetSpec]:
        """A kind that a test names stays on the devices that the list chose for that kind."""
        listed = [entry for entry in self.specs if entry.kind == spec.kind]
        if spec.names_a_device() or not all(entry.names_a_device() for entry in listed):
            return [spec]
        return list(dict.fromkeys(entry._replace(given=spec.given) for entry in listed)) or [spec]


_ENTRY = re.compile(r"{|([^\s,;{\[\]'\"][^\s,;:\]'\"]*)(?:\s*:\s*([^\s,;\]'\"]*))?")


def parse_targets(text: str, kinds: Kinds, lenient: bool = False) -> tuple[TargetSpec, ...]:
    """Repeats count once. `lenient` passes over the entries that `kinds` cannot make sense of."""
    specs = []
    for config in _configs(text):
        with contextlib.suppress(*[InputError] if lenient else []):
            specs.append(TargetSpec.parse(config, kinds))
    if not specs and not lenient:
        raise InputError("no target is named")
    return tuple(dict.fromkeys(specs))


def _configs(text: str) -> Iterator[Mapping[str, Any]]:
    """CollectedTests are `kind`, `kind:index`, `kind:name` or JSON. What lies between separates."""
    position = 0
    while entry := _ENTRY.search(text, position):
        position = entry.end()
        name, index = entry.groups()
        if name is None:
            try:
                config, position = json.JSONDecoder().raw_decode(text, entry.start())
            except (ValueError, RecursionError) as error:
                raise InputError(f"a target is not valid JSON: {error}") from None
            yield config
        elif index is None or re.fullmatch(r"\d{1,6}", index):
            yield {"kind": name, "from_device": index and int(index)}
        elif len(index) > 1:
            yield {"kind": name, "from_device": index}
        else:
            raise InputError(f"in {entry[0]!r}, a whole number or a name must follow the colon")


def case_ids(specs: Iterable[TargetSpec]) -> dict[TargetSpec, str]:
    """Test ids. Given values appear only where they must, to tell two targets apart."""
    short = {spec: str(spec) for spec in specs}
    uses = Counter(short.values())
    return {
        spec: "-".join([label, *(f"{key}_{_id_text(value)}" for key, value in spec.given)])
        if uses[label] > 1
        else label
        for spec, label in short.items()
    }


def _id_text(value: object) -> str:
    return "+".join(sorted(value)) if isinstance(value, frozenset) else str(value)
