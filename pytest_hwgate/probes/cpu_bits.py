"""The CPU's features as the calling process sees them on Linux.

This part of detection runs in pytest's own process. An emulator such as QEMU or Valgrind may
show it the host's /proc/cpuinfo, and may run its children on the host's CPU.
"""

import ctypes
import os
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# In these tables the names stand for bit 0, 1, 2 and so on. "5:" goes on from bit 5.
_AT_HWCAP, _AT_HWCAP2 = 16, 26
_POWER = {
    _AT_HWCAP: "7:vsx arch_2_06 10:dfp 28:altivec",
    _AT_HWCAP2: "17:mma arch_3_1 21:darn ieee128 arch_3_00 25:vcrypto 27:isel 30:htm arch_2_07",
}
_HWCAPS = {
    "aarch64": {
        _AT_HWCAP: """fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm
            jscvt fcma lrcpc dcpop sha3 sm3 sm4 asimddp sha512 sve asimdfhm dit uscat ilrcpc flagm
            ssbs sb paca pacg""",
        _AT_HWCAP2: """dcpodp sve2 sveaes svepmull svebitperm svesha3 svesm4 flagm2 frint svei8mm
            svef32mm svef64mm svebf16 i8mm bf16 dgh rng bti mte ecv afp rpres mte3 sme smei16i64
            smef64f64 smei8i32 smef16f32 smeb16f32 smef32f32 smefa64 wfxt ebf16 sveebf16 cssc rprfm
            sve2p1 sme2 sme2p1 smei16i32 smebi32i32 smeb16b16 smef16f16 mops hbc sveb16b16 lrcpc3
            lse128 fpmr lut faminmax f8cvt f8fma f8dp4 f8dp2 f8e4m3 f8e5m2""",
    },
    "ppc64": _POWER,
    "ppc64le": _POWER,
    "riscv64": {_AT_HWCAP: "a b c d 5:f 8:i 12:m 16:q 21:v"},
    "s390x": {
        _AT_HWCAP: """esan3 zarch stfle msa ldisp eimm dfp edat etf3eh highgprs te vx vxd vxe gs
            vxe2 vxp sort dflt vxp2 nnpa"""
    },
}

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED = 0x8000_0000
# By leaf, subleaf and register. Features that only the kernel can vouch for are left to it.
_CPUID = {
    (1, 0, _ECX): """pni pclmulqdq 9:ssse3 12:fma cx16 19:sse4_1 sse4_2 22:movbe popcnt 25:aes xsave
        28:avx f16c rdrand""",
    (1, 0, _EDX): "fpu 8:cx8 15:cmov 23:mmx fxsr sse sse2",
    (7, 0, _EBX): """3:bmi1 5:avx2 8:bmi2 erms 16:avx512f avx512dq rdseed adx 21:avx512ifma
        23:clflushopt clwb 26:avx512pf avx512er avx512cd sha_ni avx512bw avx512vl""",
    (7, 0, _ECX): """1:avx512vbmi 6:avx512_vbmi2 8:gfni vaes vpclmulqdq avx512_vnni avx512_bitalg
        14:avx512_vpopcntdq 22:rdpid 25:cldemote 27:movdiri movdir64b""",
    (7, 0, _EDX): """4:fsrm 8:avx512_vp2intersect 14:serialize 22:amx_bf16 avx512_fp16 amx_tile
        amx_int8""",
    (7, 1, _EAX): "sha512 sm3 sm4 4:avx_vnni avx512_bf16 7:cmpccxadd 21:amx_fp16 23:avx_ifma",
    (7, 1, _EDX): """4:avx_vnni_int8 avx_ne_convert 8:amx_complex 10:avx_vnni_int16 14:prefetchi
        19:avx10 21:apx_f""",
    (13, 1, _EAX): "xsaveopt xsavec",
    (_EXTENDED + 1, 0, _ECX): "lahf_lm 5:abm sse4a 8:3dnowprefetch 11:xop 16:fma4 21:tbm",
}
# Features whose registers the system must have turned on, by their bits in XCR0.
_NEEDS_STATE = {
    ("avx", "f16c", "fma", "sha512", "sm", "vaes", "vpclmulqdq", "xop"): 0x6,
    ("avx512", "avx10"): 0xE0,
    ("amx",): 0x60000,
    ("apx",): 0x80000,
}
# No C library has a function for these two instructions.
_CPUID_CODE = bytes.fromhex(
    "53 49 89 d0 89 f8 89 f1"  # push rbx; mov r8, rdx; mov eax, edi; mov ecx, esi
    "0f a2"  # cpuid
    "41 89 00 41 89 58 04 41 89 48 08 41 89 50 0c"  # store eax, ebx, ecx and edx at r8
    "5b c3"  # pop rbx; ret
)
_XGETBV_CODE = bytes.fromhex("31 c9 0f 01 d0 c3")  # xor ecx, ecx; xgetbv; ret


def read() -> dict[str, Any]:
    """`features` maps each name to whether it is there. Empty if there is no way to ask."""
    if sys.platform != "linux" or sys.maxsize < 2**32:
        return {}
    machine = os.uname().machine
    if machine == "x86_64":
        return _x86()
    getauxval = ctypes.CDLL(None).getauxval
    getauxval.argtypes, getauxval.restype = [ctypes.c_ulong], ctypes.c_ulong
    features: dict[str, bool] = {}
    for entry, names in _HWCAPS.get(machine, {}).items():
        features |= _decode(names, getauxval(entry))
    return {"features": features}


def _decode(names: str, bits: int) -> dict[str, bool]:
    features, bit = {}, -1
    for word in names.split():
        number, _, name = word.rpartition(":")
        bit = int(number) if number else bit + 1
        features[name] = bool(bits >> bit & 1)
    return features


def _x86() -> dict[str, Any]:
    import mmap

    access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    try:
        page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, access)
    except PermissionError:  # SELinux and systemd can forbid it.
        return {}
    page.write(_CPUID_CODE + _XGETBV_CODE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(page))
    run_cpuid = ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_uint32, ctypes.c_void_p)(start)
    xgetbv = ctypes.CFUNCTYPE(ctypes.c_uint32)(start + len(_CPUID_CODE))

    def cpuid(leaf: int, subleaf: int = 0) -> list[int]:
        registers = (ctypes.c_uint32 * 4)()
        run_cpuid(leaf & _EXTENDED, 0, registers)
        if leaf > registers[_EAX]:  # Beyond its last leaf, a CPU answers with another's bits.
            return [0] * 4
        run_cpuid(leaf, subleaf, registers)
        return list(registers)

    features: dict[str, bool] = {}
    for (leaf, subleaf, register), names in _CPUID.items():
        features |= _decode(names, cpuid(leaf, subleaf)[register])
    avx10_version = cpuid(0x24)[_EBX] & 0xFF if features["avx10"] else 0
    features |= {f"avx10.{version}": version <= avx10_version for version in (1, 2)}
    has_xgetbv = cpuid(1)[_ECX] >> 27 & 1
    state = xgetbv() if has_xgetbv else 0
    for prefixes, bits in _NEEDS_STATE.items():
        if state & bits != bits:
            features |= {name: False for name in features if name.startswith(prefixes)}
    vendor = cpuid(0)
    return {
        "features": features,
        "name": _text(*(word for leaf in (2, 3, 4) for word in cpuid(_EXTENDED + leaf))),
        "vendor": _text(vendor[_EBX], vendor[_EDX], vendor[_ECX]),
    }


def _text(*words: int) -> str:
    return struct.pack(f"{len(words)}I", *words).partition(b"\0")[0].decode("latin-1").strip()
