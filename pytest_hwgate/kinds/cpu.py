"""The CPU, which also stands for the host."""

from __future__ import annotations

from typing import Any

from ..hardware.kind import HOST, Kind, NoArchGates
from .cpu_features import feature_name

SYSTEMS = ("linux", "macos", "windows", "freebsd")
CPU_ARCHS = ("x86_64", "aarch64", "x86", "arm", "ppc64le", "ppc64", "s390x", "riscv64")

_HOST_ALIASES = {
    **dict.fromkeys(["darwin", "osx", "mac"], "macos"),
    **dict.fromkeys(["win32", "win"], "windows"),
    **dict.fromkeys(["amd64", "x64", "x86-64"], "x86_64"),
    **dict.fromkeys(["i386", "i686"], "x86"),
    **dict.fromkeys(["armv7l", "armv8l"], "arm"),
    "arm64": "aarch64",
}


def host_name(text: str) -> str:
    """The one spelling of an operating system or CPU architecture."""
    name = text.strip().lower()
    return _HOST_ALIASES.get(name, name)


class CpuArchs(NoArchGates):
    """The names of `CPU_ARCHS`. The `host` atom gates on them."""

    def name(self, text: str) -> str:
        return host_name(text)


def _own_view() -> list[Any]:
    from ..probes import cpu_bits  # Not at the top: most sessions never need ctypes.

    return [cpu_bits.read()]


KIND = Kind(
    HOST,
    "CPU",
    "pytest_hwgate.probes.cpu:probe",
    probe_arguments=_own_view,
    free_memory="pytest_hwgate.probes.cpu:free_memory",
    aliases=("llvm",),
    keys={"os": str, "checked_features": list},
    defaults={"max_threads_per_block": 1, "thread_warp_size": 1},
    variables=(),
    frameworks={"torch": "cpu", "jax": "cpu"},
    archs=CpuArchs(),
    feature_name=feature_name,
)
