"""The `torch_build` atom: what the installed PyTorch was built for. It needs no device."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import GateError
from ..frameworks import read_build
from ..versions import release_matches, specifier
from . import arguments
from .software import SoftwareAtom
from .verdict import Evidence, SoftwareChecks

# By keyword, as in torch.version: the toolkit's kind and its name.
_TOOLKITS = {"cuda": ("cuda", "CUDA"), "hip": ("rocm", "HIP")}


@dataclass(frozen=True, repr=False)
class TorchBuild(SoftwareAtom):
    """PyTorch, built for each of these toolkits."""

    specs: tuple[tuple[str, str | bool], ...]

    def __str__(self) -> str:
        return arguments.call_text("torch_build", (), self.specs)

    def need(self, evidence: Evidence) -> str:
        toolkits = (
            _TOOLKITS[keyword][1] + ("" if spec is True else f" {spec}")
            for keyword, spec in self.specs
        )
        return f"PyTorch built for {' and '.join(toolkits)}" if self.specs else "PyTorch"

    def check(self, software: SoftwareChecks) -> tuple[bool, str]:
        build = software.once("torch_build", lambda: read_build("torch"))
        if build is None:
            return False, "PyTorch is not installed"
        found = f"{build.label} is installed"
        for keyword, spec in self.specs:
            kind, name = _TOOLKITS[keyword]
            if kind in build.lacks:
                return False, build.lacks[kind]
            if kind not in build.toolkits:
                raise GateError(f"{self} cannot be judged: {build.label} gives no {name} version")
            found = f"{build.label} is built for {name} {build.toolkits[kind]}"
            if isinstance(spec, str) and not release_matches(build.toolkits[kind], spec):
                return False, found
        return True, found


def torch_build(cuda: str | bool | None = None, hip: str | bool | None = None) -> TorchBuild:
    """PyTorch, built for a toolkit version such as ">=12.8", or with True for any version."""
    given = {"cuda": cuda, "hip": hip}
    return TorchBuild(
        tuple(
            (keyword, True if spec is True else specifier(f"{keyword}=", spec))
            for keyword, spec in given.items()
            if spec is not None
        )
    )
