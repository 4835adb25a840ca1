"""Finds what .ci/install-frameworks installs."""

import os
import platform
import sys

import pytest
from drivers import need
from paths import ROOT
from platforms import copy_package


def installed(path):
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("needs Linux on x86-64")
    found = ROOT / ".ci/software" / path
    need(found.exists(), f"{path} (run .ci/install-frameworks)")
    return found


def use_real_frameworks(project, torch="cpu"):
    """From now on, the project's Python has PyTorch, and JAX with no plugin.

    The "cuda" build is PyPI's. The "cpu" one is the same code under the version.py of a real CPU
    wheel, which is all that we read of such a build. Neither can start CUDA on a stand-in driver.
    """
    project.launcher = [installed("frameworks/bin/python")]
    plugin = project.path / ".plugin"
    copy_package(plugin)
    builds = {"cpu": [installed("frameworks/cpu-build")], "cuda": []}
    project.env["PYTHONPATH"] = os.pathsep.join(map(str, [plugin, *builds[torch]]))
    project.env["JAX_PLATFORMS"] = "cpu"  # Otherwise JAX looks for a TPU, and for its cloud.
    return project
