"""The atoms for toolkits, which need no device: `nvcc` and `torch_build`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import GateError
from ..frameworks import torch
from ..versions import release_matches, specifier
from . import arguments
from .software import SoftwareAtom
from .verdict import Evidence, SoftwareChecks

_COMMAND_VARIABLES = ("NVCC", "CUDACXX")
_HOME_VARIABLES = ("CUDA_HOME", "CUDA_PATH")
DEFAULT_HOME = "/usr/local/cuda"


@dataclass(frozen=True, repr=False)
class Nvcc(SoftwareAtom):
    """A CUDA compiler whose version fits `spec`, if there is one."""

    spec: str

    def __str__(self) -> str:
        return arguments.call_text("nvcc", [self.spec] if self.spec else [])

    def need(self, evidence: Evidence) -> str:
        return f"nvcc {self.spec}".rstrip()

    def check(self, software: SoftwareChecks) -> tuple[bool, str]:
        places = map(os.environ.get, ("PATH", *_COMMAND_VARIABLES, *_HOME_VARIABLES))
        versions = (_version(command, software.timeout) for command in _commands())
        key = "nvcc", *places, *sys.path
        version = software.once(key, lambda: next(filter(None, versions), None))
        if version is None:
            return False, (
                "nvcc is not named by NVCC or CUDACXX, on PATH, in NVIDIA's wheel, "
                f"or under CUDA_HOME, CUDA_PATH or {DEFAULT_HOME}"
            )
        return release_matches(version, self.spec), f"nvcc is {version}"


def nvcc(spec: str | None = None) -> Nvcc:
    """A CUDA toolkit, of a version such as ">=12.8". It needs no device."""
    return Nvcc("" if spec is None else specifier("nvcc's version", spec))


def _commands() -> Iterator[list[str]]:
    """The most deliberate choice comes first."""
    for variable in _COMMAND_VARIABLES:
        value = os.environ.get(variable, "").strip()
        try:  # It may have a launcher or options, as in "ccache nvcc -ccbin g++".
            words = [value] if shutil.which(value) else shlex.split(value, posix=os.name != "nt")
        except ValueError as error:
            raise GateError(f"{variable}={value!r} is not a command: {error}") from None
        if words and (program := shutil.which(words[0].strip('"'))):
            yield [program, *words[1:]]
    folders = [
        os.environ.get("PATH", os.defpath),
        *(Path(home, "bin") for home in map(os.environ.get, _HOME_VARIABLES) if home),
        *(folder for path in sys.path for folder in sorted(Path(path).glob("nvidia/*/bin"))[::-1]),
        Path(DEFAULT_HOME, "bin"),
    ]
    if program := shutil.which("nvcc", path=os.pathsep.join(map(str, folders))):
        yield [program]


def _version(command: list[str], timeout: float) -> str | None:
    """None for another compiler: CUDACXX may well name clang."""
    program = " ".join(command)
    try:
        run = subprocess.run(
            [*command, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GateError(f"{program} does not run: {error}") from None
    version = re.search(r"release (\d+\.\d+)(?:, V(\d+(?:\.\d+)+))?", run.stdout)
    if run.returncode or (not version and Path(command[0]).stem.lower() == "nvcc"):
        printed = (run.stderr or run.stdout).strip()
        raise GateError(f"{program} gave no version (exit code {run.returncode}): {printed}")
    return (version[2] or version[1]) if version else None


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
        build = software.once("torch_build", torch.read_build)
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
