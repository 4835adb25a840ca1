"""The built-in atoms, under the names that `hw.` and the text form share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

from ..hardware.kind import Kinds
from ..kinds.built_in import BUILT_IN
from . import arguments, modules, software, toolkits
from . import host as _host
from .devices import AnyAccelerator, AnyGpu, DeviceAtom
from .logic import Requirement

P = ParamSpec("P")
R = TypeVar("R")


class Maker(Generic[P, R]):
    """A function without a `__name__`. Given a named one, a mark takes it for the test."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = arguments.remembered(function)
        self.__doc__ = function.__doc__
        self.__wrapped__ = function  # For its signature.

    def __call__(self, /, *args: P.args, **keywords: P.kwargs) -> R:
        return arguments.call_with_checked_arguments(self._function, args, keywords)

    def __repr__(self) -> str:
        return f"hw.{self._function.__name__} without its arguments"


gpu = AnyGpu.named("gpu", "GPU")
accelerator = AnyAccelerator.named("accelerator", "accelerator")
module = Maker(modules.module)
nvcc = Maker(toolkits.nvcc)
torch_build = Maker(toolkits.torch_build)
executable = Maker(software.executable)
env = Maker(software.env)
host = Maker(_host.host)


def by_name(kinds: Kinds) -> dict[str, Callable[..., Requirement]]:
    others = {
        name: atom for name, atom in globals().items() if isinstance(atom, Maker | DeviceAtom)
    }
    devices = {
        name: DeviceAtom.of(kind) for kind in kinds.values() for name in (kind.name, *kind.aliases)
    }
    return {**others, **devices}


BUILT_IN_ATOMS = by_name(BUILT_IN)
