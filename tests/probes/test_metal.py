"""Metal detection, against a stand-in for pyobjc's module."""

import pytest
from apple import pretend_mac
from made_up_frameworks import made_up_torch


@pytest.fixture
def mac(project):
    return pretend_mac(project)


def test_device_is_described(mac):
    (device,) = mac.detect("metal", STANDIN_METAL="Apple M2 Max|8")["devices"]
    assert (device["vendor"], device["type"], device["arch"]) == ("apple", "gpu", "apple8")
    assert device["max_threads_per_block"] == 1024
    assert device["max_shared_memory_per_block"] == 32768
    assert device["thread_warp_size"] == 32


def test_discrete_gpu_comes_first_and_keeps_metals_own_index(mac):
    listed = "Apple Paravirtual device|0;Intel UHD Graphics 630|0;AMD Radeon Pro 5500M|0"
    devices = mac.detect("metal", STANDIN_METAL=listed)["devices"]
    assert [(device["vendor"], device["device_index"]) for device in devices] == [
        ("amd", 2),
        ("intel", 1),
        ("apple", 0),
    ]


def test_paravirtual_device_is_no_gpu(mac):
    mac.env["STANDIN_METAL"] = "Apple Paravirtual device|0"
    outcomes, run = mac.gate("requires_metal", "requires_gpu", args=["--hw-targets=metal"])
    assert outcomes == ["passed", "skipped"]
    assert "of type virtual" in run.text


def test_pytorch_gets_a_paravirtual_device_only_by_name(mac):
    made_up_torch(mac)
    mac.suite("""
        @pytest.mark.parametrize("device", hw.torch_devices())
        def test_usual(device): pass

        @pytest.mark.parametrize("device", hw.torch_devices("mps"))
        def test_named(device): pass

        def test_target(target): pass
    """)
    run = mac.run("-k", "mps or metal", STANDIN_METAL="Apple Paravirtual device|0")
    assert run.named("passed") == ["test_named[mps]"]
    assert run.named("skipped") == ["test_usual[mps]", "test_target[metal]"]
    assert len(mac.run("-k", "mps or metal", STANDIN_METAL="Apple M4|9").named("passed")) == 3


def test_metal_has_no_float64(mac):
    gates = ["~accelerator(supports='float64')", "accelerator(supports=['float16', 'bf16'])"]
    assert mac.gate(*gates, STANDIN_METAL="Apple M9|15")[0] == ["passed", "passed"]


def test_no_device_is_absent(mac):
    assert mac.detect("metal")["state"] == "absent"


def test_bindings_that_do_not_import_are_broken(mac):
    mac.write(".site/Metal.py", "import objc_is_gone")
    assert mac.detect("metal")["state"] == "broken"


def test_absent_off_macos(project):
    project.pretend_system("Linux", "x86_64")
    assert project.detect("metal")["detail"] == "this is not macOS"
