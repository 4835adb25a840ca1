"""The built-in kinds, a module each."""

from importlib import import_module

from ..hardware.kind import Kinds
from ..names import KINDS, RARE_KINDS

BUILT_IN = Kinds(
    (name, import_module(f".{name}", __package__).KIND) for name in (*KINDS, *RARE_KINDS)
)
