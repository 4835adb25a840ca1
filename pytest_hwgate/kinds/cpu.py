"""The CPU, which also stands for the host."""

import re
from typing import Any

from ..hardware.kind import HOST, Kind, NoArchGates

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


# On each line, LLVM's name and then the others, all without punctuation.
_X86 = """
    64bit lm em64t
    apxf egpr
    avx101 avx101512
    avx102 avx102512
    bmi bmi1
    clflush clfsh
    clflushopt clfsopt
    cx16 cmpxchg16b
    ermsb erms enfstrg
    fsgsbase rdwrfsgs
    lzcnt abm
    pclmul pclmulqdq
    prfchw 3dnowprefetch prefetchw
    rdrnd rdrand
    sahf lahflm lahf lahfsahf
    sha shani
    shstk usershstk
    sse3 pni
    x87 fpu
"""
_ARM = """
    altnzcv flagm2
    ccdp dcpodp dpb2
    ccpp dcpop dpb
    complxnum fcma armv83compnum
    crc crc32
    dotprod asimddp
    f32mm svef32mm
    f64mm svef64mm
    fp16fml asimdfhm fhm armv82fhm
    fp8 f8cvt
    fp8dot2 f8dp2
    fp8dot4 f8dp4
    fp8fma f8fma
    fparmv8 fp floatingpoint
    fptoint frint frintts
    fullfp16 fp16 fphp asimdhp neonfp16
    jsconv jscvt
    lse atomics armv81atomics
    lse2 uscat
    mte memtag
    neon asimd advsimd simd
    pauth paca pacg
    predres specres
    rand rng
    rcpc lrcpc
    rcpc3 lrcpc3
    rcpcimmo ilrcpc lrcpc2 rcpc2
    rdm asimdrdm rdma
    sha2 sha256
    sha3 armv82sha3
    sha512 armv82sha512
    sve2aes sveaes
    sve2bitperm svebitperm
    sve2sha3 svesha3
    sve2sm4 svesm4
"""
_POWER = """
    power8vector arch207 vsx2
    power9vector arch300 vsx3
    power10vector arch31 vsx4
    float128 ieee128
"""
_S390X = """
    deflateconversion dflt
    guardedstorage gs
    nnpassist nnpa
    transactionalexecution te
    vector vx
    vectorenhancements1 vxe
    vectorenhancements2 vxe2
    vectorpackeddecimal vxd
"""
_LINES = map(str.split, (_X86 + _ARM + _POWER + _S390X).splitlines())
_NAMES = {spelling: line[0] for line in _LINES for spelling in line}


def feature_name(text: str) -> str:
    name = re.sub(r"^feat_|[-_.+]", "", text.strip().lower())
    return _NAMES.get(name, name)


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
