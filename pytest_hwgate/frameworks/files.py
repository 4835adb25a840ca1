"""Reads a framework's build from its files, without running them."""

import ast
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class BuildFiles(NamedTuple):
    """What an installed framework's files say of the kinds of device that it can use."""

    label: str
    # By kind, the version of the toolkit that it was built for, where its files say.
    toolkits: Mapping[str, str] = {}
    # By kind, why it cannot use that kind. A kind that is in doubt is not here.
    lacks: Mapping[str, str] = {}
    also_drives: Sequence[str] = ()  # The kinds that its plugins add, or may add.
    default_kinds: Sequence[str] | None = None  # Those that it is told to try, in order.
    archs: Sequence[str] = ()  # What its kernels were compiled for, where its files say.


def version_constants(folders: list[str]) -> dict[str, object]:
    """The names that a package's version.py sets once, unconditionally, to a constant."""
    for folder in folders:
        try:
            module = ast.parse(Path(folder, "version.py").read_bytes())
        except OSError, SyntaxError, ValueError:
            continue
        assignments = Counter(
            node.id
            for node in ast.walk(module)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        )
        constants: dict[str, object] = {}
        for statement in module.body:
            match statement:
                case ast.Assign([ast.Name(name)], ast.Constant(value)) | ast.AnnAssign(
                    ast.Name(name), _, ast.Constant(value)
                ) if assignments[name] == 1:
                    constants[name] = value
        return constants
    return {}
