"""A device that an installed package adds to a real PyTorch."""

import pytest
from frameworks import use_real_frameworks

pytestmark = pytest.mark.real_software

EXTENSION = """
    import os

    def autoload():
        with open("loaded", "a") as file:
            print(os.getpid(), file=file)
        if "FAILS" in os.environ:
            raise OSError("libnpy.so: cannot open shared object file")
        from torch.utils.backend_registration import _setup_privateuseone_for_python_backend
        _setup_privateuseone_for_python_backend(os.getenv("NAME", "npy"))
"""


def install(project, name, source):
    project.write(f"{name}.py", source)
    project.write(f"{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1")
    entry_point = f"[torch.backends]\n{name} = {name}:autoload"
    project.write(f"{name}-1.dist-info/entry_points.txt", entry_point)


@pytest.fixture
def extended(project):
    install(use_real_frameworks(project), "torch_npy", EXTENSION)
    return project


def test_it_counts_for_accelerator_auto_and_torch_devices(extended):
    extended.suite("""
        import os

        @pytest.mark.requires_accelerator
        def test_agrees_with_pytorch():
            assert len(open("loaded").readlines()) == 1
            assert int(open("loaded").read()) != os.getpid()
            import torch
            assert hw.default_device() == torch.accelerator.current_accelerator().type

        @pytest.mark.parametrize("device", hw.torch_devices())
        def test_usual(device): pass

        @pytest.mark.parametrize("device", hw.torch_devices("npy:0", "npy:1", "npu"))
        def test_named(device): assert hw.meets("accelerator")
    """)
    run = extended.run("--hw-framework=torch", "--hw-device=auto")
    passed = ["test_agrees_with_pytorch", "test_usual[cpu]", "test_usual[npy]", "test_named[npy:0]"]
    assert run.named("passed") == passed
    assert run.code == 0
    assert "needs torch_extension:1; torch_extension has 1 device\n" in run.text


def test_backend_takes_the_well_known_names(extended):
    gates = ["backend('NPU')", "~backend('hpu', 'cuda')", "backend('musa')", "backend('nup')"]
    outcomes, run = extended.gate(*gates, args=["--hw-device=auto"], NAME="npu")
    assert outcomes == ["passed", "passed", "skipped", "error"]
    assert "needs the backend musa; the backend is npu" in run.text
    args = ["--hw-as=t4", "--hw-device=auto"]
    assert extended.gate("backend('npu')", "~backend('npu')", args=args)[0] == ["skipped", "passed"]


def test_extension_that_fails_to_load_is_broken_and_a_tpus_is_never_loaded(extended):
    install(extended, "torch_tpu", "open('tpu', 'w')")
    outcomes, run = extended.gate("accelerator", FAILS="1")
    assert outcomes == ["error"]
    assert "libnpy.so" in run.text
    assert not (extended.path / "tpu").exists()


def test_projects_own_kind_takes_its_place(extended):
    extended.write("npy.py", "def devices(): return [{'type': 'gpu'}]")
    hook = "registry.add_kind('npy', 'npy.py:devices', accelerator=True)"
    extended.write("conftest.py", f"def pytest_hwgate_register(registry): {hook}")
    assert extended.gate("accelerator", args=["--hw-report"])[0] == ["passed"]
    assert not (extended.path / "loaded").exists()


def test_installed_packages_device_can_be_named_where_it_is_missing(project):
    install(use_real_frameworks(project), "torch_npy", "def autoload(): pass")
    cases = "hw.torch_devices('npy', 'nyp')"
    project.suite(f"@pytest.mark.parametrize('d', {cases})\ndef test_x(d): pass")
    assert project.run().outcomes == {"test_x[npy]": "skipped", "test_x[nyp]": "error"}


def test_machine_without_one_never_mentions_it(project):
    project.suite("@pytest.mark.parametrize('d', hw.torch_devices('npu'))\ndef test_x(d): pass")
    assert project.run().outcomes == {"test_x[npu]": "skipped"}
    assert "extension" not in project.gate("accelerator", args=["--hw-report"])[1].text


# As habana_frameworks behaves in lazy mode, while another process has the card.
GAUDI = """
    import os, sys

    def is_available(): return True
    def device_count(): return 2
    def is_bf16_supported(): return True
    def get_device_name(index): raise RuntimeError("Device acquire failed")
    get_device_properties = get_device_name

    def autoload():
        if os.getenv("PT_HPU_AUTOLOAD") == "1":
            import torch
            torch._register_device_module("hpu", sys.modules[__name__])
"""


def test_gaudi_is_found_in_lazy_mode_and_no_card_is_acquired(project):
    install(use_real_frameworks(project), "habana_frameworks", GAUDI)
    gates = ["backend('hpu')", "accelerator(count=2, supports='bf16')"]
    outcomes, _ = project.gate(*gates, args=["--hw-device=auto"], PT_HPU_AUTOLOAD="0")
    assert outcomes == ["passed", "passed"]


def test_with_autoload_off_one_that_cannot_load_is_absent(extended):
    off = {"args": ["--hw-device=auto"], "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    assert extended.gate("cpu", "accelerator", FAILS="1", **off)[0] == ["passed", "skipped"]
    assert extended.gate("accelerator", **off)[0] == ["passed"]
