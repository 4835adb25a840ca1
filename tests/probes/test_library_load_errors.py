"""Whether a library that fails to load is missing or broken, from each system's own words."""

import ctypes
import sys

import pytest

from pytest_hwgate.probes import Broken
from pytest_hwgate.probes.native import load_library

GONE = "cannot open shared object file: No such file or directory"
MUSL = "Error loading shared library"
TRIED = "dlopen(libcl.so, 0x0006): tried: '/usr/local/lib/libcl.so'"
CRYPTEX = "'/System/Volumes/Preboot/Cryptexes/OSlibcl.so' (no such file)"
OTHER_CPU = "mach-o file, but is an incompatible architecture (have 'x86_64', need 'arm64')"


def state(monkeypatch, platform, name, message):
    def fail(_):
        raise OSError(message)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.setattr(ctypes, "CDLL", fail)
        try:
            return load_library(name) or "missing"
        except Broken:
            return "broken"


def test_library_that_is_nowhere():
    assert load_library("libhwgate-no-such-library.so.1") is None


@pytest.mark.parametrize(
    ("platform", "message", "expected"),
    [
        ("linux", f"libcl.so: {GONE}", "missing"),
        ("linux", f"liboldlibcl.so: {GONE}", "broken"),
        ("linux", "libdependency.so: wrong ELF class: ELFCLASS32", "broken"),
        ("linux", "/lib/libcl.so: undefined symbol: f", "broken"),
        ("linux", f"{MUSL} libcl.so: No such file or directory", "missing"),
        ("linux", f"{MUSL} libz.so: No such file or directory (needed by /lib/libcl.so)", "broken"),
        ("darwin", "dlopen(libcl.so, 0x0006): tried: 'libcl.so' (no such file)", "missing"),
        ("darwin", "dlopen(libcl.so, 0x0006): Library not loaded: z (no such file)", "broken"),
        ("darwin", f"{TRIED} (no such file, not in dyld cache), {CRYPTEX}", "missing"),
        ("darwin", f"{TRIED} (code signature in <A> '/a' not valid for use), {CRYPTEX}", "broken"),
        ("darwin", f"{TRIED} (not a mach-o file), {CRYPTEX}", "broken"),
        ("darwin", f"{TRIED} ({OTHER_CPU}), {CRYPTEX}", "missing"),
    ],
)
def test_loaders_message(monkeypatch, platform, message, expected):
    assert state(monkeypatch, platform, "libcl.so", message) == expected


@pytest.mark.parametrize(
    ("content", "expected"), [(None, "missing"), ("", "missing"), ("MZ", "broken")]
)
def test_windows_says_the_same_of_a_missing_dependency(monkeypatch, tmp_path, content, expected):
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    (tmp_path / "System32").mkdir()
    if content is not None:
        (tmp_path / "System32/nvcuda.dll").write_text(content)
    message = "Could not find module 'nvcuda.dll' (or one of its dependencies)."
    assert state(monkeypatch, "win32", "nvcuda.dll", message) == expected
