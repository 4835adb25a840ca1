"""Frameworks: what the installed build of each can use. A conftest can register its own."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ..errors import GateError
from ..hardware.kind import Backend, Kind, Kinds
from ..hardware.machine import Build, Runtime
from ..hardware.target import Target
from . import jax, torch
from .files import BuildFiles

type Environ = Mapping[str, str]


class Framework(NamedTuple):
    """The library through which a project's tests use devices."""

    name: str
    label: str
    backends: tuple[Backend, ...] = ()  # Its own names for kinds, if it has any.
    # Whether the build has this backend, and why not. It raises GateError on a fault.
    built_with: Callable[[str], tuple[bool, str]] | None = None
    # What its files say, under these variables. None if it is not installed.
    read_files: Callable[[Environ], BuildFiles | None] | None = None
    variables: tuple[str, ...] = ()


BUILT_IN_FRAMEWORKS = {
    "torch": Framework("torch", "PyTorch", read_files=torch.read_build),
    "jax": Framework("jax", "JAX", read_files=jax.read_build, variables=jax.VARIABLES),
}


class AnyBuild(Build):
    """A framework that is built for all that it could drive, as is assumed on a profile."""

    def __init__(self, framework: Framework) -> None:
        self.name, self.label = framework.name, framework.label
        self._backends = framework.backends

    def drives(self, kind: Kind) -> bool:
        return self.name in kind.frameworks or any(b.kind == kind.name for b in self._backends)


class InstalledBuild(AnyBuild):
    """The build on this machine. Each part of it is examined when it is first asked about."""

    def __init__(self, framework: Framework, kinds: Kinds, environ: Callable[[], Environ]) -> None:
        super().__init__(framework)
        self._framework, self._kinds, self._environ = framework, kinds, environ
        self._files_under = cache(self._read_files)

    def files(self) -> BuildFiles | None:
        names = self._framework.variables
        return self._files_under(tuple(map(self._environ().get, names)) if names else ())

    def _read_files(self, _values: tuple[str | None, ...]) -> BuildFiles | None:
        read = self._framework.read_files
        return read(self._environ()) if read else BuildFiles(self.label)

    def drives(self, kind: Kind) -> bool:
        files = self.files()
        return super().drives(kind) or (files is not None and kind.name in files.also_drives)

    def lacks(self, kind: str, backend: str = "") -> Runtime | None:
        files = self.files()
        if files is None:
            is_driven = self.drives(self._kinds[kind])
            return (
                Runtime(kind, "absent", (), f"{self.label} is not installed") if is_driven else None
            )
        if kind in files.lacks:
            return Runtime(kind, "absent", detail=files.lacks[kind])
        names = [backend] if backend else [b.name for b in self._backends if b.kind == kind]
        if not names or not self._framework.built_with:
            return None
        reasons = []
        for name in names:
            try:
                is_built, reason = self._framework.built_with(name)
            except GateError as error:
                return Runtime(kind, "broken", detail=str(error), is_users_fault=True)
            if is_built:
                return None
            reasons.append(reason or f"{self.label} is built without {name}")
        return Runtime(kind, "absent", detail="; ".join(reasons))

    def expects(self, kind: str) -> bool:
        files = self.files()
        return files is not None and kind in files.toolkits

    def problem_with(self, device: Target) -> str | None:
        files, check = self.files(), device.definition.build_problem
        if not (files and check and device.kind in files.toolkits):
            return None
        problem = check(files.toolkits[device.kind], files.archs, device.attrs)
        return problem and f"{files.label} {problem}"

    def default_kinds(self) -> Sequence[str] | None:
        files = self.files()
        return files.default_kinds if files else None
