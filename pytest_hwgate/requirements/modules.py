"""The `module` atom: not installed is a skip, and failing to import is an error."""

import importlib
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from itertools import accumulate
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING

from ..errors import GateError, InputError
from ..text import required_text
from ..versions import specifier, version_matches
from . import arguments, distributions
from .logic import Cost, Requirement, all_of
from .software import SoftwareAtom
from .verdict import Evidence, SoftwareChecks

if TYPE_CHECKING:
    from packaging.version import Version


@dataclass(frozen=True, repr=False)
class Module(SoftwareAtom):
    """A module that imports, and whose version fits `spec` if there is one."""

    name: str
    spec: str

    def __str__(self) -> str:
        return arguments.call_text("module", [self.name + self.spec])

    def cost(self) -> Cost:
        return Cost.MODULE

    def need(self, evidence: Evidence) -> str:
        return f"module {self.name}{self.spec}"

    def check(self, software: SoftwareChecks) -> tuple[bool, str]:
        if placeholder := arguments.call_user_code(
            f"importing {self.name}", _find_placeholder, self.name
        ):
            return False, placeholder
        # A module that a test has hidden, or that is not yet on the path, may turn up later.
        key = self.name, tuple(sys.path), sys.modules.get(self.name, ...) is None
        imported = software.once(key, lambda: _import(self.name))
        if imported is None:
            return False, f"{self.name} is not installed"
        if not self.spec:
            return True, f"{self.name} is installed"
        spelled, version = software.once(("version", self.name), lambda: self._version(imported))
        found = f"{self.name} is {spelled}"
        if version_matches(version, self.spec):
            return True, found
        if version.is_prerelease and version_matches(
            type(version)(version.base_version), self.spec
        ):
            found += f", a pre-release; '>={version.base_version}.dev0' would admit it"
        return False, found

    def _version(self, imported: ModuleType) -> tuple[str, Version]:
        from packaging.version import InvalidVersion, Version

        problem = "no version"
        for spelled in filter(None, distributions.stated_versions(self.name, imported)):
            try:
                return spelled, Version(spelled)
            except InvalidVersion:
                problem = f"the version {spelled!r}, which is not PEP 440"
        raise GateError(f"the version of {self.name} cannot be judged: it has {problem}")


def module(*specs: str) -> Requirement:
    """needs these modules, each with an optional version: 'cloudpickle', 'torch>=2.5'"""
    if not specs:
        raise InputError("module needs an import name, such as 'cloudpickle' or 'torch>=2.5'")
    return all_of(map(_parse, specs))


def _parse(value: object) -> Module:
    name, *rest = re.split("(?=[<>=!~])", required_text("a module's name", value), maxsplit=1)
    name = name.strip()
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(
            _distribution_hint(name)
            or f"{value!r} is not an import name with an optional version, such as 'sklearn>=1.4'"
        )
    return Module(name, specifier(f"the version of {name}", rest[0]) if rest else "")


def _distribution_hint(name: str) -> str | None:
    """For the name that pip knows, given in place of the one that `import` takes."""
    offered = distributions.import_names(name) if name else []
    if not offered or any(f"{other}.".startswith(f"{name}.") for other in offered):
        return None
    choices = " or ".join(map(repr, offered[:5]))
    return f"{name!r} is a distribution's name, not an import name (did you mean {choices}?)"


def _import(name: str) -> ModuleType | None:
    """Level by level, so that only the absence of the named module itself counts as absence."""
    parts = name.split(".")
    imported = None
    for depth in range(1, len(parts) + 1):
        current = ".".join(parts[:depth])
        what = f"importing {current}"
        if sys.modules.get(current) is None:
            if imported is not None and not hasattr(imported, "__path__"):
                return None
            if arguments.call_user_code(what, importlib.util.find_spec, current) is None:
                _check_absence(current, getattr(imported, "__path__", sys.path))
                return None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Under -W error, a notice would pass for a fault.
            imported = arguments.call_user_code(what, importlib.import_module, current)
    assert imported
    if not _is_mere_folder(imported) or distributions.owner_of(name, imported):
        return imported
    elsewhere = [path for path in sys.path if Path(path, name) not in map(Path, imported.__path__)]
    if len(parts) == 1 and getattr(PathFinder.find_spec(name, elsewhere), "origin", None):
        raise GateError(
            f"{name} is installed, but the folder {next(iter(imported.__path__))} hides it"
        )
    return None


def _check_absence(name: str, folders: Iterable[str]) -> None:
    """Raises if a module that cannot be found is installed all the same."""
    if name in sys.modules:
        return  # Blocked on purpose, with None.
    for folder in folders:
        for file in Path(folder).glob(f"{name.rpartition('.')[2]}.cp*"):
            if file.suffix in (".so", ".pyd"):
                raise GateError(f"{name} is built for another Python: {file}")
    if hint := _distribution_hint(name):
        raise GateError(hint)


def _is_mere_folder(module: ModuleType) -> bool:
    """One with no __init__.py, or with an empty one and nothing but tests beside it."""
    spec = getattr(module, "__spec__", None)
    if spec is None or not spec.submodule_search_locations:
        return False
    if spec.origin is None:
        return True
    init = Path(spec.origin)
    if not init.is_file() or init.stat().st_size > 1:
        return False
    names = {file.stem for file in init.parent.iterdir()} - {"__init__", "__pycache__", "conftest"}
    return bool(names) and all(re.search("^test_|_test$", name) for name in names)


def _find_placeholder(name: str) -> str | None:
    """Says which is a placeholder, if the module or a package above it is one."""
    for level in accumulate(name.split("."), "{}.{}".format):
        module = sys.modules.get(level)
        if module is not None and _is_placeholder(level, module):
            return f"sys.modules[{level!r}] is a placeholder ({type(module).__name__})"
    return None


def _is_placeholder(name: str, module: object) -> bool:
    if any(base.__name__ == "NonCallableMock" for base in type(module).__mro__):
        return True
    spec = getattr(module, "__spec__", None)
    if isinstance(spec, ModuleSpec) and spec.loader:
        return False
    file = getattr(module, "__file__", None)
    if isinstance(file, str) and os.path.exists(file):
        return False
    # No importer made it. But an extension makes its own submodules, and a package may put an
    # object of its own in its place.
    if "." in name:
        is_plain = type(module) in (ModuleType, SimpleNamespace, object)
        return is_plain and all(attribute.startswith("__") for attribute in dir(module))
    return str(getattr(module, "__module__", "")).partition(".")[0] != name
