"""Finds what .ci/install-platforms installs, and gives its Pythons the package under test."""

import platform
import shutil
import sys
from importlib import metadata
from pathlib import Path

import pytest
from drivers import need
from paths import ROOT

import pytest_hwgate

marks = [
    pytest.mark.real_software,
    pytest.mark.skipif(
        (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"
    ),
]


def installed(path):
    found = ROOT / ".ci/software" / path
    need(found.exists(), f"{path} (run .ci/install-platforms)")
    return found.resolve()


def program(name):
    return need(shutil.which(name), f"{name} (run .ci/install-platforms)")


def copy_package(folder):
    """The very code that this Python imports, so that no other Python tests a stale copy."""
    source = Path(pytest_hwgate.__file__).parent
    shutil.copytree(source, folder / source.name)
    distribution = metadata.distribution("pytest-hwgate")
    info = folder / f"pytest_hwgate-{distribution.version}.dist-info"
    info.mkdir()
    for name in ("METADATA", "entry_points.txt"):
        (info / name).write_text(distribution.read_text(name))
