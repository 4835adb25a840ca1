"""Finds the version of an imported module, and the distribution that installed it."""

import os
import re
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from types import ModuleType


def stated_versions(name: str, module: ModuleType) -> Iterator[str]:
    """The module's own `__version__` first, then its packages', then its distribution's."""
    package = name
    while package:
        version = getattr(sys.modules.get(package), "__version__", None)
        yield from [str(version)] if version else []
        package = package.rpartition(".")[0]
    if owner := owner_of(name, module):
        yield owner.version


def import_names(distribution_name: str) -> list[str]:
    """What the installed distribution of this name is imported as: "PyYAML" gives ["yaml"]."""
    distribution = next(iter(metadata.distributions(name=distribution_name)), None)
    if distribution is None:
        return []
    modules = [
        (*file.parts[:-1], file.name.partition(".")[0])
        for file in distribution.files or ()
        if file.suffix in (".py", ".so", ".pyd")
    ]
    names = {".".join(parts).removesuffix(".__init__") for parts in modules}
    listed = (distribution.read_text("top_level.txt") or "").split()
    for candidates in (names, listed):
        if public := [name for name in candidates if re.fullmatch(r"(?!_)\w+(\.\w+)*", name)]:
            depth = min(name.count(".") for name in public)
            return sorted(name for name in public if name.count(".") == depth)
    return []


def owner_of(name: str, module: ModuleType) -> metadata.Distribution | None:
    """The one that lists the module's files, or else the editable one that provides it."""
    file = getattr(module, "__file__", None)
    places = [Path(folder) for folder in getattr(module, "__path__", ())]
    places = places or ([Path(file)] if file else [])
    parts = name.split(".")
    for place in places:
        root = os.path.normpath(place.joinpath(*[".."] * len(parts)))
        entry = Path(os.path.relpath(file or place, root)).as_posix() + ("," if file else "/")
        for distribution in metadata.distributions(path=[root]):
            record = distribution.read_text("RECORD")
            if f"\n{entry}" in f"\n{record}" if record else _claims(distribution, parts[0]):
                return distribution
    for distribution in metadata.distributions():
        is_editable = re.search(
            r'"editable":\s*true', distribution.read_text("direct_url.json") or ""
        )
        if is_editable and (_claims(distribution, parts[0]) or _links_to(distribution, file)):
            return distribution
    return None


def _claims(distribution: metadata.Distribution, top_level: str) -> bool:
    """For the installs that do not list the module's files: eggs, editable and system packages."""
    if names := distribution.read_text("top_level.txt"):
        return top_level in names.split()
    return (distribution.name or "").lower().replace("-", "_") == top_level.lower()


def _links_to(distribution: metadata.Distribution, file: str | None) -> bool:
    path_files = [own for own in distribution.files or () if own.suffix == ".pth"]
    roots = {Path(line) for own in path_files for line in own.read_text().splitlines()}
    return file is not None and not roots.isdisjoint(Path(file).parents)
