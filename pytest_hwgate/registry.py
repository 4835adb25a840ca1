"""The kinds, facts and frameworks that a session knows by name."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from .errors import InputError, unknown_name
from .frameworks import BUILT_IN_FRAMEWORKS, Framework
from .hardware.kind import COMMON_SCHEMA, Backend, Kind, Kinds, rotate_masks
from .kinds import BUILT_IN
from .kinds.torch_extension import leave_to_own_kind
from .names import KINDS, MARKERS
from .requirements.software import ask_yes_or_no
from .requirements.verdict import SoftwareChecks
from .requirements.vocabulary import OTHER_ATOMS
from .text import required_text

# A project that has its own kind or fact of such a name keeps it.
_YIELDING_NAMES = ("mps", "accelerator", "torch_build", "backend")

# Taken by the other atoms, by markers of the form requires_<name>, by the text form and by pytest.
_RESERVED_NAMES = {
    *OTHER_ATOMS,
    *(name.removeprefix("requires_") for name in MARKERS if name.startswith("requires_")),
    *("and", "or", "not", "skip", "skipif", "xfail", "parametrize"),
} - {*KINDS, *_YIELDING_NAMES}
_RESERVED_KEYS = ("kind", "index", "from_device", "identity", "mask", "definition")


class Registry:
    """What the hook `pytest_hwgate_register` receives."""

    def __init__(self, root: str | os.PathLike[str] = ".") -> None:
        self.kinds = Kinds(BUILT_IN)
        self.facts: dict[str, Callable[..., Any]] = {}
        self.frameworks = dict(BUILT_IN_FRAMEWORKS)
        self.added: set[str] = set()  # The names of the project's own kinds and facts.
        self._root = root

    def add_kind(
        self,
        name: str,
        probe: str,
        *,
        schema: Mapping[str, Any] | None = None,
        label: str | None = None,
        aliases: Iterable[str] = (),
        variables: Iterable[str] | None = None,
        free_memory: str | None = None,
        features: Iterable[str] | None = None,
        torch_device: str | None = None,
        **rules: Any,
    ) -> None:
        """Add a kind whose devices `probe`, "module:function" or "file.py:function", lists.

        `schema` maps each key beyond the common ones to its type, or to its default value.
        `rules` are the other fields of `Kind`. Given a built-in kind's name, it replaces that
        kind, and keeps the keys, architectures and profiles that it does not give.
        """
        for rule in rules.keys() - Kind._fields:
            raise unknown_name("argument of add_kind", rule, ["schema", *Kind._fields])
        own, *others = (str(spelling).strip().lower() for spelling in (name, *_several(aliases)))
        base = BUILT_IN.get(own) or Kind(own, name, "", spread=rotate_masks)
        keys, defaults = _read_schema(own, schema or {})
        kind = base._replace(
            label=label or base.label,
            probe=self._locate(probe),
            probe_arguments=list,
            absence=None,
            free_memory=free_memory and self._locate(free_memory),
            aliases=(*base.aliases, *others),
            keys={**base.keys, **keys},
            defaults={**base.defaults, **defaults},
            variables=None if variables is None else _several(variables),
            features=None if features is None else _several(features),
            default_case=True,
        )._replace(**rules)
        # PyTorch's out-of-tree backends go by their own names.
        if torch_device or ((kind.always_gpu or kind.accelerator) and not kind.frameworks):
            spelling = f"{torch_device or own}:{{index}}"
            kind = kind._replace(frameworks={**kind.frameworks, "torch": spelling})
        self._claim(own, replaces_kind=True)
        for alias in others:
            self._claim(alias)
        self.kinds[own] = kind
        if own not in BUILT_IN and kind.torch_name():
            leave_to_own_kind(self.kinds, kind.torch_name())

    def add_fact(self, fact: Callable[..., Any], name: str | None = None) -> None:
        """Give a function or an `@hw.fact` its name in the text form, and a marker."""
        if not callable(fact):
            raise InputError(f"add_fact takes a function or an @hw.fact, not {fact!r}")
        name = name or getattr(fact, "__name__", None) or str(fact)
        self._claim(name)
        self.facts[name] = fact

    def add_framework(
        self,
        name: str,
        backends: Mapping[str, str | None],
        *,
        built_with: Callable[[str], Any] | None = None,
        gpu_backends: Iterable[str] = (),
    ) -> None:
        """Add a framework for `hwgate_framework`. `backends` maps its own names to kinds.

        A backend of the kind None needs no device. `built_with` says, as a fact does, whether the
        installed build has a backend. `gpu_backends` imply the `gpu` mark.
        """
        label = required_text("a framework's name", name)
        if label.lower() in (*self.frameworks, "none", "pytorch"):
            raise InputError(f"the name {name!r} is already taken")
        if not isinstance(backends, Mapping) or not backends:
            raise InputError(f"the backends of {label} must map its names to kinds: {backends!r}")
        for own in backends:
            if not re.fullmatch(r"\w[\w.+-]*", str(own)) or str(own).lower() == "auto":
                raise InputError(f"{own!r} cannot name a backend; use letters, digits and _.+-")
        if len({own.lower() for own in backends}) < len(backends):
            raise InputError(f"two backends of {label} differ only in letter case")
        if built_with is not None and not callable(built_with):
            raise InputError(f"built_with must be a function of a backend, not {built_with!r}")
        on_gpu = _several(gpu_backends)
        for own in set(on_gpu) - backends.keys():
            raise unknown_name(f"backend of {label}", own, backends)
        checks = SoftwareChecks(0)

        def is_built(own: str) -> tuple[bool, str]:
            assert built_with
            ask = partial(ask_yes_or_no, f"{label}'s built_with({own!r})", partial(built_with, own))
            return checks.once(own, ask)

        self.frameworks[label.lower()] = Framework(
            label.lower(),
            label,
            tuple(Backend(own, kind, own in on_gpu) for own, kind in backends.items()),
            is_built if built_with else None,
        )

    def kinds_for(self, framework: Framework | None) -> Kinds:
        """With the framework's backends, whose kinds may have been registered after it."""
        backends = framework.backends if framework else ()
        checked = (b._replace(kind=b.kind and self.kinds.find(b.kind).name) for b in backends)
        return self.kinds.with_backends(checked)

    def _claim(self, name: str, replaces_kind: bool = False) -> None:
        """The project's name wins over a built-in kind that is no `target` case by default."""
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
            raise InputError(f"{name!r} cannot name a kind or fact; use letters, digits and _")
        is_case = name in BUILT_IN and BUILT_IN[name].default_case
        if name in self.added or name in _RESERVED_NAMES or (is_case and not replaces_kind):
            raise InputError(f"the name {name!r} is already taken")
        self.added.add(name)
        if not replaces_kind:
            self.kinds.pop(name, None)
        for kind in self.kinds.values():
            if name in kind.aliases:
                aliases = tuple(alias for alias in kind.aliases if alias != name)
                self.kinds[kind.name] = kind._replace(aliases=aliases)

    def _locate(self, probe: object) -> str:
        source, _, function = probe.rpartition(":") if isinstance(probe, str) else ("", "", "")
        if not source or not function.isidentifier():
            raise InputError(
                "a probe runs in a process of its own, so it is named as 'module:function' "
                f"or 'file.py:function', not as {probe!r}"
            )
        if source.endswith(".py"):
            source = os.path.abspath(os.path.join(self._root, source))
            if not os.path.isfile(source):
                raise InputError(f"the probe's file {source} does not exist")
        return f"{source}:{function}"


def _several(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _read_schema(kind: str, schema: Mapping[str, Any]) -> tuple[dict[str, type], dict[str, Any]]:
    """Each key's type, and the defaults."""
    types, defaults = {}, {}
    for key, entry in schema.items():
        if not isinstance(entry, type):
            defaults[key] = tuple(entry) if isinstance(entry, list) else entry
        declared = entry if isinstance(entry, type) else type(entry)
        types[key] = list if declared is tuple else declared
        if not re.fullmatch("[a-z][a-z0-9_]*", key) or key in _RESERVED_KEYS:
            raise InputError(f"{key!r} cannot be a key of the kind {kind}")
        allowed = [COMMON_SCHEMA[key]] if key in COMMON_SCHEMA else [bool, int, float, str, list]
        if types[key] not in allowed:
            choices = ", ".join(choice.__name__ for choice in allowed)
            raise InputError(f"the key {key!r} of {kind} is {entry!r}; it can be: {choices}")
    return types, defaults
