"""Intel GPUs, through the real Level Zero loader: with a stand-in driver, and with Intel's own."""

import errno

import pytest
from drivers import GIB, gpu
from frameworks import installed
from intel import DRIVER, EXPECTED, LIB, LOADERS, MASK, SELECTOR, level_zero
from pci_bus import PciBus, probe

pytestmark = pytest.mark.real_software

MAX = gpu("12.60", "Intel(R) Data Center GPU Max 1100", 49136 * 1024**2, 448, 131072)
A770 = gpu("12.55", "Intel(R) Arc(TM) A770 Graphics", 16 * GIB, 512)
B580 = gpu("20.1", "Intel(R) Arc(TM) B580 Graphics", 12 * GIB, 160)
IRIS = gpu("12.3", "Intel(R) Iris(R) Xe Graphics", 8 * GIB, 96)
NPU = gpu("0.0", "Intel(R) NPU")
INTEGRATED, ARC, MAX_1100, MAX_1550 = (
    ("0000:00:02.0", 0x46A6),
    ("0000:03:00.0", 0xE20B),
    ("0000:29:00.0", 0x0BDA),
    ("0000:29:00.0", 0x0BD5),
)
FLEX_CARDS = [("0000:4d:00.0", model) for model in (0x56C0, 0x56C1, 0x56C2)]


@pytest.fixture(autouse=True)
def bus(project):
    return PciBus(project)


@pytest.mark.parametrize("loader", LOADERS)
def test_what_a_device_reports(project, loader):
    level_zero(project, MAX, NPU, loader=loader)
    assert probe(project, "xpu")["devices"] == [
        {
            "name": "Intel(R) Data Center GPU Max 1100",
            "vendor": "intel",
            "type": "gpu",
            "ip_version": "12.60",
            "integrated": False,
            "total_memory": 49136 * 1024**2,
            "compute_units": 448,
            "max_threads_per_block": 1024,
            "max_shared_memory_per_block": 131072,
            "thread_warp_size": 32,
            "features": ["float16", "float64"],
            "checked_features": ["float16", "float64"],
            "identity": "0000:1a:00.0",
            "mask": [MASK, "0"],
        }
    ]


def test_a_driver_without_the_extensions(project):
    level_zero(project, MAX, driver="old")
    (device,) = probe(project, "xpu")["devices"]
    assert (device["identity"], device["compute_units"]) == (None, 8 * 16 * 4)
    outcomes, run = project.gate("xpu(supports='bf16')", "~xpu(supports='tf32')", "~xpu('pvc')")
    assert outcomes == ["passed", "skipped", "skipped"]
    assert "does not report" in run.text


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize(
    ("gpus", "env", "versions", "entries"),
    [
        ([IRIS], {}, "12.3", "0"),
        ([A770, A770, IRIS], {}, "12.55 12.55", "0 1"),
        ([A770, IRIS], {MASK: "1"}, "12.3", "1"),
        ([IRIS, A770], {"ZE_ENABLE_PCI_ID_DEVICE_ORDER": "1"}, "12.55", "1"),
        ([B580, A770, B580], {}, "20.1 20.1", "0 2"),
        ([MAX] * 4, {MASK: "3, 1,9,1"}, "12.60 12.60", "1 3"),
        ([MAX] * 2, {MASK: ""}, "12.60 12.60", "0 1"),
        ([MAX] * 2, {SELECTOR: "opencl:cpu;LEVEL_ZERO:gpu"}, "12.60 12.60", "0 1"),
        ([MAX] * 2, {SELECTOR: "*:gpu;!opencl:*"}, "12.60 12.60", "0 1"),
        ([MAX] * 3, {SELECTOR: "level_zero:2,1.*"}, "12.60 12.60", "level_zero:1 level_zero:2"),
        ([MAX] * 2, {SELECTOR: "!level_zero:0"}, "12.60", "level_zero:1"),
        ([A770, IRIS], {SELECTOR: "level_zero:1"}, "12.3", "level_zero:1"),
    ],
)
def test_devices_are_those_that_pytorch_counts(project, loader, gpus, env, versions, entries):
    level_zero(project, *gpus, loader=loader)
    devices = probe(project, "xpu", **env)["devices"]
    assert [device["ip_version"] for device in devices] == versions.split()
    assert [device["mask"][1] for device in devices] == entries.split()
    # The mask of each leads to that very card.
    variable, entry = devices[-1]["mask"]
    (alone,) = probe(project, "xpu", **{**env, variable: entry})["devices"]
    assert alone["identity"] == devices[-1]["identity"]


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize(
    ("driver", "env", "state", "words"),
    [
        ("", {MASK: "1"}, "hidden", "ZE_AFFINITY_MASK='1' hides"),
        ("", {MASK: "-1"}, "hidden", "ZE_AFFINITY_MASK='-1' hides"),
        ("", {SELECTOR: "opencl:cpu"}, "hidden", "ONEAPI_DEVICE_SELECTOR='opencl:cpu' hides"),
        ("", {SELECTOR: "gpu"}, "broken", "is malformed"),
        ("lost", {}, "broken", "0x70000001"),
        (0x78000001, {}, "broken", "0000:03:00.0"),
        (0x78000001, {MASK: "0"}, "broken", "0000:03:00.0"),
        (0x70010000, {}, "broken", "render group"),
        (0x70020000, {}, "broken", ""),
    ],
)
def test_a_card_that_gives_no_device(project, bus, loader, driver, env, state, words):
    bus.intel_gpu(*ARC)
    level_zero(project, B580, loader=loader, driver=driver)
    answer = probe(project, "xpu", **env)
    assert answer["state"] == state
    assert words in answer["detail"]


@pytest.mark.parametrize(
    ("card", "how", "software", "env", "state"),
    [
        (None, {}, "nothing", EXPECTED, "absent"),
        (None, {}, "driver", {**EXPECTED, MASK: "0"}, "absent"),
        (INTEGRATED, {}, "nothing", {}, "absent"),
        (INTEGRATED, {}, "nothing", EXPECTED, "absent"),
        (INTEGRATED, {"errno": errno.EACCES}, "loader", EXPECTED, "absent"),
        (INTEGRATED, {}, "driver", {}, "absent"),
        (INTEGRATED, {"errno": errno.EACCES}, "driver", EXPECTED, "broken"),
        (ARC, {}, "nothing", {}, "absent"),
        (ARC, {}, "nothing", EXPECTED, "broken"),
        (ARC, {"driver": None}, "driver", {}, "broken"),
        (ARC, {"driver": "vfio-pci"}, "driver", EXPECTED, "absent"),
        *((card, {}, "nothing", {}, "broken") for card in FLEX_CARDS),
        (MAX_1100, {}, "nothing", {}, "broken"),
        (MAX_1100, {"handed_over": False}, "driver", EXPECTED, "absent"),
        (MAX_1100, {"errno": errno.EPERM}, "driver", EXPECTED, "absent"),
        (MAX_1100, {}, "driver", {MASK: "1"}, "hidden"),
        (MAX_1550, {}, "driver", {MASK: "1"}, "broken"),
    ],
)
def test_absent_or_broken(project, bus, card, how, software, env, state):
    if card:
        bus.intel_gpu(*card, **how)
    if software != "nothing":
        level_zero(project, driver="" if software == "driver" else None)
    assert probe(project, "xpu", **env)["state"] == state


def test_a_driver_that_does_not_load(project, bus):
    level_zero(project, driver=None)
    project.search_first(project.library_without_its_dependency(DRIVER).parent)
    assert probe(project, "xpu")["state"] == "absent"
    bus.intel_gpu(*INTEGRATED)
    answer = probe(project, "xpu")
    assert answer["state"] == "broken"
    assert "libgone.so" in answer["detail"]


@pytest.fixture(params=LOADERS)
def intels_driver(project, request):
    """Its debug settings describe three cards, and send their commands to files."""
    level_zero(project, loader=request.param, driver=None)
    project.search_first(installed(f"level-zero/intel/{LIB}"))
    project.env |= {
        "NEOReadDebugKeys": "1",
        "SetCommandStreamReceiver": "1",
        "ProductFamilyOverride": "pvc",
        "CreateMultipleRootDevices": "3",
    }
    return project


@pytest.mark.parametrize(
    ("mask", "entries"), [("", "0 1 2"), ("2,0", "0 2"), ("7,1", "1"), ("0,0", "0"), ("1.0", "1.0")]
)
def test_intels_driver_reads_the_mask_as_we_do(intels_driver, mask, entries):
    devices = probe(intels_driver, "xpu", **{MASK: mask})["devices"]
    assert [device["mask"][1] for device in devices] == entries.split()


def test_intels_driver_agrees_with_its_opencl(intels_driver):
    icd = installed(f"level-zero/intel/{LIB}/intel-opencl/libigdrcl.so")
    (intels_driver.vendors / "intel.icd").write_text(str(icd))
    xpu, opencl = (probe(intels_driver, kind)["devices"][0] for kind in ("xpu", "opencl"))
    same = "name vendor type integrated total_memory compute_units max_shared_memory_per_block"
    for key in (*same.split(), "thread_warp_size", "identity"):
        assert xpu[key] == opencl[key], key
    assert xpu["features"] == ["float16", "float64"]


GATES = {
    "any": "xpu & accelerator(supports=['bf16', 'int64'])",
    "pvc": "xpu('PVC', memory='48 GB', compute_units=448)",
    "arc": "xpu('acm-*', 'bmg-*')",
    "tf32": "xpu(supports='tf32')",
    "float64": "xpu(supports='float64')",
    "integrated": "xpu(integrated=True)",
    "gpu": "gpu",
}


@pytest.mark.parametrize(
    ("card", "profile", "met"),
    [
        (MAX, "max1100", "any pvc tf32 float64"),
        (A770, "a770", "any arc"),
        (B580, None, "any arc tf32"),
        (IRIS, None, "any integrated"),
    ],
)
def test_gates_on_a_card_and_on_its_profile(project, card, profile, met):
    level_zero(project, card)
    for args in [[], *([[f"--hw-as={profile}"]] if profile else [])]:
        outcomes, _ = project.gate(*GATES.values(), args=args)
        assert outcomes == ["passed" if name in met.split() else "skipped" for name in GATES]


def test_a_target_case_only_through_a_list(project):
    level_zero(project, MAX, MAX)
    project.suite("def test_it(target): assert target.torch_device == 'xpu:1'")
    assert "test_it[xpu]" not in project.run("--collect-only").text
    assert list(project.run("--hw-targets=xpu:1").outcomes.values()) == ["passed"]


@pytest.mark.parametrize("driver", [0x78000001, "crash", "hang"])
def test_a_fault_is_an_error(project, bus, driver):
    bus.intel_gpu(*ARC)
    level_zero(project, B580, driver=driver)
    outcomes, _ = project.gate("requires_xpu", "requires_accelerator", args=["--hw-timeout=3"])
    assert outcomes == ["error", "error"]


def test_a_misspelled_architecture(project):
    outcomes, run = project.gate("requires_xpu('pcv')")
    assert outcomes == ["error"]
    assert "did you mean 'pvc'?" in run.text


@pytest.mark.parametrize(
    ("env", "cards"),
    [({}, "1a 1b 1c"), ({MASK: "2,1"}, "1b 1c"), ({SELECTOR: "level_zero:0,2"}, "1a 1c")],
)
def test_spread_gives_each_worker_another_card_and_loses_no_test(project, env, cards):
    level_zero(project, MAX, MAX, MAX, IRIS)
    count = len(cards.split())
    project.write(
        "conftest.py",
        """
        import os, pathlib
        from pytest_hwgate.probes import xpu

        if worker := os.environ.get("PYTEST_XDIST_WORKER"):
            pathlib.Path(worker).write_text(xpu.probe()[0]["identity"])
        """,
    )
    project.suite(f"""
        @pytest.mark.parametrize("repeat", range(6))
        @pytest.mark.requires_xpu(count={count})
        def test_all_cards(repeat): pass
    """)
    run = project.run(f"-n{count}", "--hw-spread", **env)
    assert len(run.named("passed")) == 6
    firsts = [(project.path / f"gw{number}").read_text() for number in range(count)]
    assert firsts == [f"0000:{bus}:00.0" for bus in cards.split()]
