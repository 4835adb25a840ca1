"""The atoms, under the names that `hw.` and the text form share."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any

from ..hardware.kind import HOST, Backend, Kinds
from ..hardware.target_list import TargetSpec, parse_targets
from . import arguments, host, modules, software, toolkits
from .device_cases import BackendAtom, HostBackend, backend
from .devices import AnyAccelerator, AnyGpu, DeviceAtom
from .logic import Atom, Requirement, Text, as_requirement
from .software import Fact, fact
from .text_form import parse


class Maker[**P, R]:
    """A function without a `__name__`. Given a named one, a mark takes it for the test."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = arguments.remembered(function)
        self.__doc__ = function.__doc__
        self.__wrapped__ = function  # For its signature.

    def __call__(self, /, *args: P.args, **keywords: P.kwargs) -> R:
        return arguments.call_with_checked_arguments(self._function, args, keywords)

    def __repr__(self) -> str:
        return f"hw.{self._function.__name__} without its arguments"


OTHER_ATOMS: dict[str, Maker[..., Requirement]] = {
    "module": Maker(modules.module),
    "nvcc": Maker(toolkits.nvcc),
    "torch_build": Maker(toolkits.torch_build),
    "executable": Maker(software.executable),
    "env": Maker(software.env),
    "host": Maker(host.host),
    "backend": Maker(backend),
}


def atoms_by_name(
    kinds: Kinds, known_kinds: Callable[[], Kinds]
) -> dict[str, Callable[..., Requirement]]:
    """`known_kinds` gives those whose features `gpu` and `accelerator` may ask for."""
    devices = {
        name: DeviceAtom.of(kind) for kind in kinds.values() for name in (kind.name, *kind.aliases)
    }
    return {
        "gpu": AnyGpu.named("gpu", "GPU", known_kinds),
        "accelerator": AnyAccelerator.named("accelerator", "accelerator", known_kinds),
        **OTHER_ATOMS,
        **devices,
    }


def host_backends(backends: Iterable[Backend]) -> list[str]:
    """Those that are atoms too, since no kind's atom can ask for them beside a GPU."""
    return [one.name for one in backends if one.kind in (HOST, None) and one.name.isidentifier()]


def _host_backend(spec: TargetSpec) -> Maker[[], Requirement]:
    def usable() -> Requirement:
        """needs this backend to be listed and built in"""
        return HostBackend(spec)

    return Maker(usable)


class Vocabulary:
    """Reads requirements and targets by the names that a session knows."""

    def __init__(self, kinds: Kinds, facts: Mapping[str, Callable[..., Any]]) -> None:
        self.kinds = kinds
        self.atoms = atoms_by_name(kinds, partial(Kinds, kinds))
        self.atoms |= {name: Fact(name, fact(check).function) for name, check in facts.items()}
        for name in host_backends(kinds.backends.values()):
            if name not in (*kinds, *facts, *OTHER_ATOMS, "gpu", "accelerator"):  # An alias yields.
                self.atoms[name] = _host_backend(TargetSpec.parse(name, kinds))
        self._parse = cache(lambda text: parse(text, self.atoms).replace_atoms(self._read_atom))

    def requirement(self, value: object) -> Requirement:
        """From a requirement or its text, with every name checked against the registered ones."""
        return as_requirement(value).replace_atoms(self._read_atom)

    def _read_atom(self, atom: Atom) -> Requirement:
        if isinstance(atom, Text):
            return self._parse(atom.text)
        if isinstance(atom, BackendAtom):
            return atom.for_kinds(self.kinds)
        return atom.for_kinds(self.kinds) if isinstance(atom, DeviceAtom) else atom

    def read_targets(self, entries: Iterable[object]) -> list[TargetSpec]:
        """From lists in text, configs and Targets, however they are nested."""
        specs: list[TargetSpec] = []
        for entry in entries:
            if isinstance(entry, str):
                specs += parse_targets(entry, self.kinds)
            elif isinstance(entry, list | tuple):
                specs += self.read_targets(entry)
            else:
                specs.append(TargetSpec.parse(entry, self.kinds))
        return specs
