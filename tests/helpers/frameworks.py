"""Finds what .ci/install-frameworks installs."""

import platform
import sys

import pytest
from drivers import need
from paths import ROOT


def installed(path):
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("needs Linux on x86-64")
    found = ROOT / ".ci/software" / path
    need(found.exists(), f"{path} (run .ci/install-frameworks)")
    return found


def use_real_frameworks(project):
    """From now on, the project's Python has a CPU build of PyTorch, and JAX with no plugin."""
    python = installed("frameworks/bin/python")
    project.python = lambda *args, **env: project.execute(python, *args, **env)
    project.env["JAX_PLATFORMS"] = "cpu"  # Otherwise JAX looks for a TPU, and for its cloud.
    return project
