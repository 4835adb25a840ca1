"""Loads the built-in kinds."""

from importlib import import_module

from ..hardware.kind import Kinds
from . import NAMES

BUILT_IN = Kinds((name, import_module(f".{name}", __package__).KIND) for name in NAMES)
