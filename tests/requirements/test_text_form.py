"""The text form, and the laws that the logic obeys."""

import math
import operator
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pytest_hwgate as hw
from pytest_hwgate.hardware.machine import Machine, Runtime
from pytest_hwgate.hardware.target_list import TargetList
from pytest_hwgate.profiles import load_profile
from pytest_hwgate.requirements.logic import Cost
from pytest_hwgate.requirements.text_form import parse
from pytest_hwgate.requirements.verdict import Evidence, SoftwareChecks
from pytest_hwgate.requirements.vocabulary import Vocabulary

KINDS = hw.Registry().kinds
NAMES = Vocabulary(KINDS, {}).atoms

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)

filters = st.fixed_dictionaries(
    {},
    optional={
        "count": st.integers(1, 3),
        "memory": st.sampled_from([2**30, "40GiB", "24 GB"]),
        "name": st.text(min_size=1).filter(lambda name: name.strip() and "\0" not in name),
        "supports": st.sampled_from(["fp8", ("tma", "bf16")]),
        "version": st.just(">=12"),
    },
)
cuda_archs = st.lists(st.sampled_from([">=8.9", "==10.*,!=10.3", "sm_90a", "sm_100f"]), max_size=2)
atoms = st.one_of(
    st.builds(lambda archs, given: hw.cuda(*archs, **given), cuda_archs, filters),
    st.builds(lambda given: hw.gpu(**given), filters),
    st.sampled_from(
        [
            *(hw.cpu, hw.cuda, hw.opencl, hw.vulkan, hw.rocm("gfx94*")),
            *(hw.module("json", "pytest>=8"), hw.module("gone"), hw.env("PATH")),
            *(hw.executable("gone"), hw.host(os="linux, macos"), hw.host(cpu_features="sve")),
        ]
    ),
)
requirements = st.recursive(
    atoms,
    lambda parts: st.one_of(
        st.builds(operator.invert, parts),
        st.builds(operator.and_, parts, parts),
        st.builds(operator.or_, parts, parts),
    ),
    max_leaves=8,
)


@st.composite
def evidences(draw):
    profile = draw(st.sampled_from(["cpu", "t4", "h100:2", "b200", "mi300x"]))
    _, runtimes = load_profile(profile, KINDS, Path())
    for kind in draw(st.sets(st.sampled_from(["cuda", "opencl"]))):
        runtimes[kind] = Runtime(kind, draw(st.sampled_from(["broken", "hidden"])))
    return Evidence(Machine(runtimes, KINDS, TargetList.default(KINDS), profile), SoftwareChecks(1))


def truth(requirement, evidence):
    return {"met": 1, "unmet": 0}.get(requirement.judge(evidence).status, 0.5)


@seeded
@given(requirements)
def test_text_round_trips(requirement):
    assert parse(str(requirement), NAMES) == requirement


@seeded
@given(requirements, requirements, evidences())
def test_de_morgan(a, b, evidence):
    assert (~(a & b)).judge(evidence).status == (~a | ~b).judge(evidence).status
    assert (~(a | b)).judge(evidence).status == (~a & ~b).judge(evidence).status


@seeded
@given(requirements, requirements, evidences())
def test_kleenes_truth_tables(a, b, evidence):
    # Nothing is imported for a disabled kind, so there "unmet" and "unknown" are not told apart.
    read = float if (a & b).cost() == Cost.DEVICES else math.floor
    assert read(truth(a & b, evidence)) == read(min(truth(a, evidence), truth(b, evidence)))
    assert read(truth(a | b, evidence)) == read(max(truth(a, evidence), truth(b, evidence)))
    if read is float:
        assert truth(~a, evidence) == 1 - truth(a, evidence)


@seeded
@given(requirements, evidences())
def test_judging_by_devices_alone_never_rules_out_what_would_run(requirement, evidence):
    assert truth(requirement, evidence.devices_only()) >= truth(requirement, evidence)


@pytest.mark.parametrize(
    "text",
    [
        "cuda('>=9.0', count=2) | rocm",
        '  CUDA( ">= 9.0", Count=2 )\r\n | ROCm()',
        "hw.cuda('>=9.0', count=2) or hw.rocm",
    ],
)
def test_spellings(text):
    assert str(parse(text, NAMES)) == "cuda('>=9.0', count=2) | rocm"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("cuda(>=9)", "column 6"),
        ("cuda >= 9", "is not a requirement"),
        ("cuda, rocm", "is not a requirement"),
        ("vulcan", "did you mean 'vulkan'"),
        ("cuda # | rocm", "no comments"),
        ("cuda(sm_90a)", "'sm_90a' is not a number, quoted text"),
        ("__import__('os').system('true')", "is not a requirement"),
        ("cuda(name=open('x', 'w'))", "is not a number"),
        ("cuda(**{'count': 2})", "unknown argument"),
        ("cuda(self=1)", "unknown argument"),
        ("cuda\0", "holds a NUL"),
        ("cuda('" + "9" * 5000 + "')", "more than 40 digits"),
        ("cuda(count=0x" + "f" * 5000 + ")", "more than 40 digits"),
        ("env('\ud800')", "surrogate"),
        ("env('\\ud800')", "surrogate"),
        ("cpu|" * 2500 + "cpu", "the limit is 10,000"),
        ("(" * 51 + "cpu" + ")" * 51, "deeper than 50"),
        ("~" * 51 + "cpu", "deeper than 50"),
        ("~" * 9000 + "cpu", "deeper than 50"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        parse(text, NAMES)


def test_text_at_the_limits_is_read():
    assert parse("(" * 50 + "cpu" + ")" * 50, NAMES) == hw.cpu
    assert str(parse("cpu | " * 1000 + "cpu", NAMES)).count("cpu") == 1001
    assert parse(f"cpu(name='{'(' * 99}')", NAMES) == hw.cpu(name="(" * 99)
