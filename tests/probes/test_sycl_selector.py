"""ONEAPI_DEVICE_SELECTOR, as we read it and as Intel's real SYCL runtime does."""

import re
import shutil
import subprocess

import pytest
from drivers import gpu, need, software
from intel import SELECTOR, level_zero
from paths import STANDINS
from pci_bus import PciBus, probe

pytestmark = pytest.mark.real_software

# The cards that each selector leaves, of three.
FOLLOWED = {
    "level_zero:gpu": "012",
    "LEVEL_ZERO:GPU": "012",
    "*:*": "012",
    "*:1": "1",
    "level_zero:01": "1",
    "level_zero:0, 1": "01",
    "level_zero:1 ": "1",
    "level_zero:+1,0": "01",
    "level_zero:0 1": "0",
    "level_zero:2,0,2": "02",
    "level_zero:0,,1,": "01",
    "level_zero:-1,9,2": "2",
    ";level_zero:0;;level_zero:2;": "02",
    "opencl:*;cuda:0;hip:gpu;native_cpu:cpu;offload:*;host:*;level_zero:1": "1",
    "!opencl:*": "012",
    "!*:cpu": "012",
    "*:gpu;!opencl:*": "012",
    "!LEVEL_ZERO:1": "02",
    "!level_zero: 0": "12",
    "level_zero:9": "hidden",
    "level_zero:-1": "hidden",
    "level_zero:cpu": "hidden",
    "level_zero:host": "hidden",
    "opencl:gpu": "hidden",
    "!level_zero:gpu": "hidden",
    "!*:*": "hidden",
    ";": "hidden",
}
# On Linux, SYCL first guesses from the selector which backends to load, and for these it guesses
# wrong. We take them as they were meant, so that tests run and fail.
FOLLOWED_BUT_FOR_THE_GUESS = {
    "level_zero:GPU": "012",
    "level_zero: 1": "1",
    "!level_zero:0": "12",
    "!level_zero:00;!*:2": "1",
    "level_zero:*;!level_zero:1,2": "0",
    "!level_zero:0.0": "12",
}
REFUSED = [
    "",
    " ",
    "gpu",
    "level_zero",
    "level_zero:",
    "level_zero:gpu:0",
    "xpu:0",
    "levelzero:gpu",
    "ext_oneapi_level_zero:gpu",
    "level_zero:gpu;!opengl:*",
    "level_zero:0; level_zero:1",
    '"level_zero:0"',
    "level_zero:gpus",
    "level_zero:gpu ",
    "opencl:all",
    "level_zero:99999999999",
    "level_zero:0.",
    "level_zero:gpu.0",
    "level_zero:*.0",
    "level_zero:0.*.0",
    "level_zero:0.0.0.0",
    "!level_zero:0;level_zero:*",
]


@pytest.fixture(scope="module")
def sycl_devices(tmp_path_factory):
    sycl = software("sycl")
    compiler = need(shutil.which("g++"), "g++")
    program = tmp_path_factory.mktemp("sycl") / "sycl_devices"
    flags = ["-std=c++17", "-w", f"-I{sycl}/include", f"-Wl,-rpath,{sycl}/lib", "-o", program]
    inputs = [STANDINS / "sycl_devices.cpp", *sycl.glob("lib/libsycl.so.*")]
    subprocess.run([compiler, *inputs, *flags], check=True)
    return program


@pytest.fixture
def cards(project):
    PciBus(project)
    level_zero(project, *(gpu("12.60", f"card {number}") for number in range(3)))
    return project


def ours(project, selector):
    answer = probe(project, "xpu", **{SELECTOR: selector})
    return "".join(device["name"][-1] for device in answer.get("devices", ())) or answer["state"]


def sycls(project, program, selector, **env):
    run = project.execute(program, **{SELECTOR: selector}, **env)
    assert run.code == 0
    assert "backend failed" not in run.text  # That would be the stand-in's fault.
    if "refused: " in run.stdout:
        return "broken"
    return "".join(re.findall(r"device: card (\d)", run.stdout)) or "hidden"


@pytest.mark.parametrize(
    ("selector", "left"), {**FOLLOWED, **dict.fromkeys(REFUSED, "broken")}.items()
)
def test_we_agree_with_sycl(cards, sycl_devices, selector, left):
    assert sycls(cards, sycl_devices, selector) == left
    assert ours(cards, selector) == left


@pytest.mark.parametrize(("selector", "left"), FOLLOWED_BUT_FOR_THE_GUESS.items())
def test_we_agree_with_sycl_when_it_loads_every_backend(cards, sycl_devices, selector, left):
    assert sycls(cards, sycl_devices, selector) == "hidden"
    assert sycls(cards, sycl_devices, selector, UR_LOADER_PRELOAD_FILTER="0") == left
    assert ours(cards, selector) == left


def test_cards_of_two_families_are_numbered_as_sycl_numbers_them(cards, sycl_devices):
    level_zero(cards, gpu("20.1", "card 0"), gpu("12.55", "card 1"), gpu("20.1", "card 2"))
    for selector, left in [("level_zero:1", "2"), ("level_zero:2", "1")]:
        assert sycls(cards, sycl_devices, selector) == left
        assert ours(cards, selector) == left


@pytest.mark.parametrize(
    ("selector", "left"),
    [("level_zero:1.0,2.*.*", "12"), ("*:*.*", "012"), ("opencl:fpga;level_zero:0", "0")],
)
def test_what_only_other_cards_or_an_older_sycl_take_is_not_refused(cards, selector, left):
    assert ours(cards, selector) == left


def test_a_refused_selector_is_an_error_only_where_there_is_a_gpu_to_select(cards):
    outcomes, run = cards.gate("xpu", **{SELECTOR: "xpu:0"})
    assert outcomes == ["error"]
    assert f"{SELECTOR}='xpu:0' is malformed" in run.text
    level_zero(cards)
    assert cards.gate("xpu", **{SELECTOR: "xpu:0"})[0] == ["skipped"]
    assert ours(cards, "") == "absent"
