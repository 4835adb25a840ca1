"""Tells the project's own files from those of the packages that it uses."""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path

_PACKAGE = Path(os.path.realpath(__file__)).parents[2]


@lru_cache(maxsize=4096)
def real_path(file: str | Path) -> Path:
    return Path(os.path.realpath(file))


def is_the_projects(file: Path, root: Path) -> bool:
    """A virtual environment may lie in the project's folder."""
    root = real_path(root)
    if not file.is_relative_to(root) or file.is_relative_to(_PACKAGE):
        return False
    return {"site-packages", "dist-packages"}.isdisjoint(file.relative_to(root).parts)
