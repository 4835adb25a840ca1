"""Locks go by a device's identity, so the runtimes must agree on it for one card, or give none."""

import json

import pytest
from amd import RADEON
from drivers import H100

LIST = """
import json, sys, pytest_hwgate as hw
machine = hw.detect()
print(json.dumps([machine.devices(kind)[0].identity for kind in sys.argv[1:]]))
"""


def identities(project, *kinds, **env):
    return json.loads(project.python("-c", LIST, *kinds, **env).stdout)


@pytest.fixture
def vulkan(project):
    project.library("vulkan.c", "libvulkan.so.1")


def test_nvidia_card_goes_by_its_uuid(project, vulkan):
    project.cuda(H100)
    project.opencl_standin("nvidia")
    found = identities(project, "cuda", "opencl", "vulkan", STANDIN_VULKAN="nvidia")
    assert found == ["a0" + "0" * 30] * 3


def test_amd_card_goes_by_its_pci_address(project, vulkan):
    project.rocm(RADEON)
    project.opencl_standin("amd")
    assert identities(project, "rocm", "opencl", "vulkan") == ["0000:01:00.0"] * 3


def test_uuid_that_other_runtimes_do_not_share_is_no_identity(project, vulkan):
    project.opencl_standin("intel")
    assert identities(project, "opencl", "vulkan", STANDIN_VULKAN="nvidia dozen") == [None, None]


def test_software_devices_are_all_the_cpu_and_lock_no_card(project):
    project.pocl()
    project.lavapipe()
    assert identities(project, "opencl", "vulkan", "webgpu") == ["cpu"] * 3
