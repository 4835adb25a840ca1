"""The targets that a project asks for, before any device is known."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ..errors import InputError
from ..text import required_text
from .kind import HOST, Kinds, check_attrs
from .target import Target, Written


class TargetSpec(NamedTuple):
    """One entry of a target list: a kind, and maybe a device and values of the project's own."""

    kind: str
    device_index: int | None = None
    given: tuple[tuple[str, Any], ...] = ()
    picked: str = ""  # Part of the name of a device or of its platform, in place of an index.
    as_process_counts: bool = False  # The test hands the index to a framework, as it is.
    backend: str = ""  # The framework's own name, where the entry gave one.
    needs_device: bool = True
    written: Written = Written()
    is_dict: bool = False  # A backend's test receives the entry, so each form is a case.

    @classmethod
    def parse(cls, entry: object, kinds: Kinds) -> TargetSpec:
        """From "cuda", "cuda:1", a config, a Target, or anything with `.kind.name`."""
        if isinstance(entry, str):
            specs = parse_targets(entry, kinds)
            if len(specs) != 1:
                raise InputError(f"{entry!r} must name exactly one target")
            return specs[0]
        if isinstance(entry, Target):
            entry = {**entry.to_config(), "kind": entry.backend_name or entry.kind}
        if isinstance(entry, Mapping):
            return cls._of_config(entry, kinds, Written(entry))
        name = getattr(getattr(entry, "kind", None), "name", entry)
        return cls._of_config({"kind": name}, kinds, Written(entry, str(entry)))

    @classmethod
    def _of_config(cls, entry: Mapping[Any, Any], kinds: Kinds, written: Written) -> TargetSpec:
        config = {str(key).strip().lower(): value for key, value in entry.items()}
        if "kind" not in config:
            raise InputError(f"the target {dict(entry)!r} has no 'kind'")
        name = config.pop("kind")
        backend = kinds.backends.get(name.strip().lower()) if isinstance(name, str) else None
        kind = kinds.find((backend.kind or HOST) if backend else name)
        schema, picked = {**kind.schema(), "from_device": int}, ""
        if backend:
            known = schema if backend.kind else ()
            config = {key: value for key, value in config.items() if value is not None}
            ours = {k: v for k, v in config.items() if k.replace("-", "_") in known}
            theirs = sorted(f"{key}={config[key]!r}" for key in config.keys() - ours.keys())
            config, written = ours, Written(written.value, written.own_part + "".join(theirs))
        if isinstance(config.get("from_device"), str):
            picked = required_text("'from_device'", config.pop("from_device")).lower()
            if not re.search("[a-z]", picked):
                raise InputError(f"{picked!r} is neither a name nor a whole number, as an index is")
        given = check_attrs(kind, config, schema)
        index = given.pop("from_device", None)
        if index is not None and index < 0:
            raise InputError(f"'from_device' must be 0 or more, not {index}")
        spec = cls(kind.name, index, tuple(sorted(given.items())), picked)
        if not backend:
            return spec._replace(written=Written(written.value))
        return spec._replace(
            backend=backend.name,
            needs_device=bool(backend.kind),
            written=written,
            is_dict=isinstance(written.value, Mapping),
        )

    def __str__(self) -> str:
        name = self.backend or self.kind
        which = self.picked if self.device_index is None else str(self.device_index)
        return f"{name}:{which}" if which else name

    def covers(self, other: TargetSpec) -> bool:
        """Whether this names the other's backend, or its whole kind."""
        return self.kind == other.kind and self.backend in ("", other.backend)

    def names_a_device(self) -> bool:
        return self.device_index is not None or bool(self.picked)

    def admits(self, device: Target) -> bool:
        if self.picked:
            names = [(device.name or "").lower(), *device.platform_names()]
            if not any(fnmatchcase(name, f"*{self.picked}*") for name in names):
                return False
        index = device.index if self.as_process_counts else device.listed_index
        return self.device_index in (None, index)

    def shape(self, device: Target) -> Target:
        """The Target that a test receives: given values, then the device's, then defaults."""
        own = device.attrs
        defaults = device.definition.defaults
        unreported = {key: value for key, value in defaults.items() if own.get(key) is None}
        target = device.with_attrs({**unreported, **dict(self.given)})
        written = Written(str(self)) if self.written.value is None else self.written
        return replace(target, backend_name=self.backend, written=written)


class TargetList(NamedTuple):
    """The cases of a `target` test, and the kinds that gates may look at."""

    specs: tuple[TargetSpec, ...]
    kinds: tuple[str, ...]
    source: str | None = None  # The setting that gave the list; None for the default.

    @classmethod
    def default(cls, kinds: Kinds, framework: str | None = None) -> TargetList:
        usual = (
            TargetSpec(kind.name)
            for kind in kinds.values()
            if (
                framework in kind.frameworks and not kind.is_rare
                if framework
                else kind.default_case
            )
        )
        own = [TargetSpec.parse(backend.name, kinds) for backend in kinds.backends.values()]
        return cls(tuple(own or usual), tuple(kinds))

    @classmethod
    def of(cls, specs: tuple[TargetSpec, ...], source: str) -> TargetList:
        return cls(specs, tuple(dict.fromkeys(spec.kind for spec in specs)), source)

    def confine(self, spec: TargetSpec) -> list[TargetSpec]:
        """A kind that a test names stays on the devices that the list chose for that kind."""
        listed = [entry for entry in self.specs if spec.covers(entry) or entry.covers(spec)]
        if spec.names_a_device() or not all(entry.names_a_device() for entry in listed):
            return [spec]
        own = (spec._replace(device_index=one.device_index, picked=one.picked) for one in listed)
        return list(dict.fromkeys(own)) or [spec]

    def leaves_out(self, spec: TargetSpec) -> bool:
        """Whether the entry names a backend that the list does not."""
        is_restricted = bool(self.source and spec.backend and spec.needs_device)
        return is_restricted and not any(entry.covers(spec) for entry in self.specs)


_ENTRY = re.compile(r"{|([^\s,;{\[\]'\"][^\s,;:\]'\"]*)(?:\s*:\s*([^\s,;\]'\"]*))?")


# As in TVM's "cuda -arch=sm_80 -libs=cudnn,cublas".
_FLAGS = re.compile(r"""(?:[ \t]+--?\w(?:[^\s;\]'"]*[^\s,;\]'"])?)+""")


def parse_targets(text: str, kinds: Kinds, lenient: bool = False) -> tuple[TargetSpec, ...]:
    """Repeats count once. `lenient` passes over the entries that `kinds` cannot make sense of."""
    specs = []
    for config, written in _configs(text, kinds):
        with contextlib.suppress(*[InputError] if lenient else []):
            specs.append(TargetSpec._of_config(config, kinds, written))
    if not specs and not lenient:
        raise InputError("no target is named")
    return tuple(dict.fromkeys(specs))


def _configs(text: str, kinds: Kinds) -> Iterator[tuple[Mapping[str, Any], Written]]:
    """Entries are `kind`, `kind:index`, `kind:name` or JSON. What lies between separates."""
    position = 0
    while entry := _ENTRY.search(text, position):
        position = entry.end()
        name, index = entry.groups()
        if name is None:
            try:
                config, position = json.JSONDecoder().raw_decode(text, entry.start())
            except (ValueError, RecursionError) as error:
                raise InputError(f"a target is not valid JSON: {error}") from None
            yield config, Written(config)
            continue
        flags = _FLAGS.match(text, position) if name.lower() in kinds.backends else None
        position = flags.end() if flags else position
        written = Written(text[entry.start() : position], flags[0] if flags else "")
        if index is None or re.fullmatch(r"\d{1,6}", index):
            yield {"kind": name, "from_device": index and int(index)}, written
        elif len(index) > 1:
            yield {"kind": name, "from_device": index}, written
        else:
            raise InputError(f"in {entry[0]!r}, a whole number or a name must follow the colon")


def case_ids(specs: Iterable[TargetSpec], fixture: str = "target") -> dict[TargetSpec, str]:
    """A backend has the id that pytest would give its entry. A kind has its own name.

    Given values appear only where they must, to tell two targets of a kind apart.
    """
    short = {spec: str(spec) for spec in specs}
    uses = Counter(short.values())
    ids = {}
    for place, (spec, name) in enumerate(short.items()):
        if spec.backend:
            is_text = isinstance(spec.written.value, str)
            ids[spec] = spec.written.value if is_text else f"{fixture}{place}"
        else:
            values = (f"{key}_{_id_text(value)}" for key, value in spec.given if uses[name] > 1)
            ids[spec] = "-".join([name, *values])
    return ids


def _id_text(value: object) -> str:
    return "+".join(sorted(value)) if isinstance(value, frozenset) else str(value)
