"""The host: its operating system, and its CPU's architecture, features and memory."""

import ctypes
import os
import platform
import re
import struct

from . import Broken
from .container import memory_limits, usable_cores
from .native import structure, vendor_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .native import Device

# IsProcessorFeaturePresent's numbers, from winnt.h. It says no to a number that it does not know,
_WINDOWS_FEATURES = {
    "sse": 6,
    "sse2": 10,
    "sse3": 13,
    "ssse3": 36,
    "sse4_1": 37,
    "sse4_2": 38,
    "avx": 39,
    "avx2": 40,
    "avx512f": 41,
    "neon": 19,
    "crc32": 31,
    "lse": 34,
    "dotprod": 43,
    "sve": 46,
    "sve2": 47,
}
# so for these, which came with Windows 11 24H2 or later, only a yes is an answer.
_NEW_WINDOWS_FEATURES = {
    "bmi2": 60,
    "lse2": 62,
    "sha3": 64,
    "sha512": 65,
    "i8mm": 66,
    "fp16": 67,
    "bf16": 68,
    "sme": 70,
    "sme2": 71,
}
_MACOS_FEATURE_LISTS = ("features", "leaf7_features", "extfeatures")
# A line that /proc/cpuinfo has only if it describes this architecture.
_CPUINFO_KEYS = {"x86|i.86": "flags", "ppc": "cpu", "riscv": "isa", "s390": "features"}
# Features that compilers name, and that systems report only as part of another.
_IMPLIED = {
    **dict.fromkeys(["sse4_2", "SSE4.2", "armv8_crc32"], "crc32"),
    **dict.fromkeys(["sha2", "SHA256", "vcrypto"], "crypto"),
}


def probe(own: dict[str, Any] | None = None) -> list[Device]:
    """`own` is what `cpu_bits.read` saw in the process that runs the tests."""
    system = platform.system()
    describe = {"Linux": lambda: _linux(own or {}), "Darwin": _macos, "Windows": _windows}
    device = {
        "type": "cpu",
        "os": "macos" if system == "Darwin" else system.lower(),
        "arch": platform.machine() or None,
        "compute_units": usable_cores(),
    }
    return [device | describe.get(system, dict)()]


def free_memory(_identity: None) -> int | None:
    system = platform.system()
    if system == "Linux":
        return min([_meminfo("MemAvailable", "MemFree"), *(free for _, free in memory_limits())])
    if system == "Darwin":
        report = _run("/usr/bin/vm_stat")
        page_size, *pages = re.findall(
            r"(?:page size of|Pages (?:free|inactive|speculative):)\s+(\d+)", report
        )
        return int(page_size) * sum(map(int, pages))
    return _windows_memory()[1] if system == "Windows" else None


def _pairs(text: str) -> dict[str, str]:
    lines = (line.partition(":") for line in text.splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def _proc_file(name: str) -> dict[str, str]:
    with open(f"/proc/{name}", errors="replace") as file:
        return _pairs(file.read())


def _meminfo(*keys: str) -> int:
    """The first of them that this kernel has."""
    info = _proc_file("meminfo")
    return next(int(info[key].split()[0]) * 1024 for key in keys if key in info)


def _linux(own: dict[str, Any]) -> Device:
    machine, info = platform.machine(), _proc_file("cpuinfo")
    key = next((key for arch, key in _CPUINFO_KEYS.items() if re.match(arch, machine)), "Features")
    listed = _listed_features(key, info.get(key, ""))
    answers = own.get("features", {})
    if key not in info or any(answers.get(feature) is False for feature in listed):
        info, listed = {}, set()  # An emulator is showing us its host's file.
    features = listed | {feature for feature, has in answers.items() if has}
    return {
        "name": own.get("name") or info.get("model name") or info.get("cpu"),
        "vendor": vendor_name(None, own.get("vendor") or info.get("vendor_id", "")),
        "total_memory": min([_meminfo("MemTotal"), *(limit for limit, _ in memory_limits())]),
        "features": _with_implied(features) or None,
        # Only the file has RISC-V's longer names.
        "checked_features": list(answers) if key == "isa" and not listed else None,
    }


def _listed_features(key: str, line: str) -> set[str]:
    if key == "cpu":  # "POWER9, altivec supported"
        return {"altivec"} if "altivec" in line else set()
    if key == "isa":  # "rv64imafdc_zba_zbb"
        letters, *names = line[len("rv64") :].split("_")
        return {*letters, *names}
    return set(line.split())


def _with_implied(features: set[str]) -> list[str]:
    return sorted(features | {_IMPLIED[feature] for feature in features if feature in _IMPLIED})


def _run(path: str, *arguments: str) -> str:
    import shutil
    import subprocess

    command = [shutil.which(os.path.basename(path)) or path, *arguments]
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def _macos() -> Device:
    info = _pairs(_run("/usr/sbin/sysctl", "hw", "machdep.cpu"))
    features = [
        key.rpartition(".")[2].removeprefix("FEAT_")
        for key, value in info.items()
        if key.startswith("hw.optional.") and value == "1"
    ]
    for key in _MACOS_FEATURE_LISTS:
        features += info.get(f"machdep.cpu.{key}", "").replace("AVX1.0", "AVX").split()
    name = info["machdep.cpu.brand_string"]
    return {
        "name": name,
        "vendor": vendor_name(None, name),
        "total_memory": int(info["hw.memsize"]),
        "features": _with_implied(set(features)),
    }


def _windows_memory() -> tuple[int, int]:
    """Total and free."""
    status = structure("I", 64)  # MEMORYSTATUSEX
    if not ctypes.CDLL("kernel32.dll").GlobalMemoryStatusEx(status):
        raise Broken("GlobalMemoryStatusEx failed")
    total, free = struct.unpack_from("QQ", status, 8)
    return total, free


def _windows() -> Device:
    present = ctypes.CDLL("kernel32.dll").IsProcessorFeaturePresent
    numbers = _WINDOWS_FEATURES | _NEW_WINDOWS_FEATURES
    features = _with_implied({feature for feature, number in numbers.items() if present(number)})
    name = os.environ.get("PROCESSOR_IDENTIFIER", "")
    return {
        "name": name or None,
        "vendor": vendor_name(None, name),
        "total_memory": _windows_memory()[0],
        "features": features,
        "checked_features": sorted({*_WINDOWS_FEATURES, *features}),
    }
