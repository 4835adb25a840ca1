"""TPUs, on a described PCI bus."""

import errno

import pytest
from drivers import GIB
from made_up_frameworks import NEVER, made_up_torch
from pci_bus import PciBus, probe

V3, V4, V5E, V6E, V7X = 0x27, 0x5E, 0x63, 0x6F, 0x76
MASK = "TPU_VISIBLE_CHIPS"


@pytest.fixture(autouse=True)
def bus(project):
    """A cloud machine, whose network card and disk are Google's too."""
    project.env = {name: value for name, value in project.env.items() if "TPU_" not in name}
    bus = PciBus(project)
    bus.add("0000:00:01.0", 0x1AE0, 0x42, 0x020000, driver="vfio-pci", iommu_group=99)
    bus.add("0000:00:02.0", 0x1AE0, 0x1F, 0x010802, driver="nvme")
    return bus


@pytest.mark.parametrize(
    ("model", "how", "arch", "memory"),
    [
        (V3, {"subsystem": 0x4E, "driver": "accel"}, "v2", 16 * GIB),
        (V3, {"subsystem": 0x4F, "driver": "accel"}, "v3", 32 * GIB),
        (V4, {"driver": "accel"}, "v4", 32 * GIB),
        (0x62, {}, "v5p", 95 * GIB),
        (V5E, {}, "v5e", 16 * GIB),
        (V6E, {}, "v6e", 32 * GIB),
        (V7X, {"functions": 2}, "7x", 192 * GIB),
        (0x83, {"functions": 2}, "8i", 288 * GIB),
        (0x7C, {}, "8t", 216 * GIB),
        (0x99, {}, None, None),
    ],
)
def test_generations(project, bus, model, how, arch, memory):
    bus.tpus(4, model, **how)
    devices = project.detect("tpu")["devices"]
    assert [(one.get("arch"), one.get("total_memory")) for one in devices] == [(arch, memory)] * 4
    devices = probe(project, "tpu")["devices"]
    assert [device["mask"] for device in devices] == [[MASK, str(index)] for index in range(4)]


@pytest.mark.parametrize(
    ("files", "env", "slots"),
    [
        (None, {MASK: " 10, 2,2,40"}, "0e 06"),
        (None, {"TPU_VISIBLE_DEVICES": "1"}, "05"),
        (None, {MASK: "0", "TPU_VISIBLE_DEVICES": "1"}, "04"),
        ([9, 10], {MASK: ""}, "0d 0e"),
    ],
)
def test_masks_and_containers(project, bus, files, env, slots):
    bus.tpus(12, V6E, files=files)
    devices = probe(project, "tpu", **env)["devices"]
    assert [device["identity"] for device in devices] == [f"0000:00:{n}.0" for n in slots.split()]


@pytest.mark.parametrize(
    ("how", "env", "state", "words"),
    [
        (None, {MASK: "0", "HWGATE_PROBE_EXPECTED": "1"}, "absent", "no TPU"),
        ({"files": []}, {}, "absent", "/dev/vfio/0 is not here"),
        ({"files": []}, {"HWGATE_PROBE_EXPECTED": "1"}, "broken", "/dev/vfio/0 is not here"),
        ({}, {MASK: "4"}, "hidden", "TPU_VISIBLE_CHIPS='4'"),
        ({}, {MASK: "-1"}, "hidden", "TPU_VISIBLE_CHIPS='-1'"),
        ({}, {MASK: "0;1"}, "broken", "not a list of chip numbers"),
        ({"driver": None}, {}, "broken", "no kernel driver"),
    ],
)
def test_states(project, bus, how, env, state, words):
    if how is not None:
        bus.tpus(4, V5E, **how)
    answer = probe(project, "tpu", **env)
    assert answer["state"] == state
    assert words in answer["detail"]


def test_a_chip_that_this_user_may_not_use(project, bus):
    bus.tpus(2, V5E)
    bus.device_file("/dev/vfio/1", errno.EACCES)
    assert probe(project, "tpu")["state"] == "broken"
    assert probe(project, "tpu", **{MASK: "0"})["state"] == "available"


@pytest.mark.parametrize(
    ("mask", "chips"), [("5", {"06": "5"}), ("6,7,0", {"07": "6,7", "04": "0"}), ("8", {})]
)
def test_visible_devices_counts_the_cores_of_7x(project, bus, mask, chips):
    bus.tpus(4, V7X, functions=2)
    devices = probe(project, "tpu", TPU_VISIBLE_DEVICES=mask).get("devices", [])
    assert {one["identity"][8:10]: one["mask"][1] for one in devices} == chips


def test_placeholder_of_a_chip_that_a_sandbox_withholds(project, bus):
    bus.tpus(2, V5E, files=[1])
    bus.device_file("/dev/vfio/0", errno.EACCES)
    assert [one["identity"] for one in probe(project, "tpu")["devices"]] == ["0000:00:05.0"]


@pytest.mark.parametrize("model", [0x83, 0x7C])
def test_eighth_generation_has_fp8(project, bus, model):
    bus.tpus(1, model)
    assert project.gate("tpu('8*', supports='fp8')", "tpu('>7x')")[0] == ["passed", "passed"]


def test_chip_that_is_newer_than_the_table(project, bus):
    bus.tpus(1, 0x99)
    known = ["tpu('>=7x')", "~tpu('<8')", "~tpu('==7')"]
    unknown = ["tpu('==9')", "~tpu('==9')", "~tpu('<=8')", "~tpu(supports='fp8')"]
    outcomes, run = project.gate(*known, *unknown)
    assert outcomes == ["passed"] * 3 + ["skipped"] * 4
    assert run.text.count("does not report") >= 4


@pytest.mark.parametrize(("installed", "outcome"), [(True, "passed"), (False, "skipped")])
def test_pytorch_drives_it_with_torch_tpu(project, bus, installed, outcome):
    bus.tpus(1, V6E)
    made_up_torch(project)
    if installed:
        project.write("torch_tpu/__init__.py", NEVER)
    assert project.gate("accelerator")[0] == [outcome]


def test_a_bus_that_cannot_be_read(project, bus):
    project.write(".pci/sys/bus/pci/devices/0000:00:00.0/vendor", "")
    assert probe(project, "tpu")["state"] == "broken"


@pytest.mark.parametrize(
    ("model", "profile", "met"),
    [(V5E, "tpu-v5e:4", "any v5 four"), (V6E, "tpu-v6e:4", "any v5 four fp8")],
)
def test_gates_on_chips_and_on_their_profile(project, bus, model, profile, met):
    bus.tpus(4, model)
    gates = {
        "any": "accelerator(supports='bf16')",
        "v5": "requires_tpu('v5*', 'V6e')",
        "v4": "tpu('v4')",
        "four": "tpu(count=4, memory='16GiB')",
        "fp8": "tpu(supports='fp8')",
        "cuda or rocm": "gpu",
    }
    for args in ([], [f"--hw-as={profile}"]):
        outcomes, _ = project.gate(*gates.values(), args=["-m", "gpu", *args])
        assert outcomes == ["passed" if name in met.split() else "skipped" for name in gates]


def test_a_generation_that_does_not_exist(project):
    outcomes, run = project.gate("requires_tpu('v5')")
    assert outcomes == ["error"]
    assert "known: v2, v3, v4, v5e" in run.text


def test_spread_gives_each_worker_one_chip(project, bus):
    bus.tpus(4, V5E)
    project.suite("""
        import os

        @pytest.mark.requires_tpu
        def test_it(worker_id, hardware):
            assert os.environ["TPU_VISIBLE_CHIPS"] == {"gw0": "3", "gw1": "1"}[worker_id]
            assert os.environ["TPU_CHIPS_PER_PROCESS_BOUNDS"] == "1,1,1"
            assert len(hardware.devices("tpu")) == 1
    """)
    run = project.run("-n2", "--dist=each", "--hw-spread", **{MASK: "3,1"})
    assert run.code == 0
    assert "2 passed" in run.text
    project.run("-n3", "--hw-spread", **{MASK: "3,1"}).refused("serves one process", "-n 2")


@pytest.mark.parametrize(
    ("libtpu", "platforms", "passed"),
    [(True, "", "cpu tpu"), (False, "", "cpu"), (True, "cpu", "cpu"), (True, "tpu", "tpu")],
)
def test_cases_under_jax(project, bus, libtpu, platforms, passed):
    bus.tpus(1, V5E)
    for package in ("jax", "jaxlib", *["libtpu"] * libtpu):
        project.write(f"{package}/__init__.py", "raise SystemExit('imported')")
    project.suite("""
        def test_it(target): pass

        @pytest.mark.requires_hw("host(os='linux') & cpu(memory='1MiB')")
        def test_host(): pass
    """)
    run = project.run("--hw-framework=jax", JAX_PLATFORMS=platforms)
    assert list(run.outcomes)[:4] == [f"test_it[{kind}]" for kind in ("cpu", "cuda", "rocm", "tpu")]
    assert run.named("passed") == [*(f"test_it[{kind}]" for kind in passed.split()), "test_host"]


def test_guard_judges_the_host_and_not_a_workers_one_chip(project, bus):
    bus.tpus(2, V5E)
    guarded = ["-n2", "--hw-spread", "--hw-require=tpu(count=2)"]
    assert project.gate("tpu", args=guarded)[0] == ["passed"]
    assert project.run(*guarded, **{MASK: "0,1"}, HWGATE_TARGETS="cpu").code == 1
