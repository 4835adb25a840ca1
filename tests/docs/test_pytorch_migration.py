"""docs/migration.md, the PyTorch example and the recipes that need a framework, run as written."""

import re
import shlex
import shutil
from textwrap import dedent

import pytest
from drivers import H100, T4, gpu
from frameworks import use_real_frameworks
from paths import ROOT

L4 = gpu("8.9", "NVIDIA L4")
real_software = pytest.mark.real_software


def blocks(page, heading):
    """The code under a heading."""
    sections = re.split(r"^## ", (ROOT / "docs" / page).read_text(), flags=re.M)
    (section,) = (text for text in sections if text.startswith(heading))
    return re.findall(r"```\w+\n(.*?)```", section, re.S)


def recipe(heading, block=-1):
    imports = "import os\nimport pytest\nimport pytest_hwgate as hw\n"
    return imports + blocks("recipes.md", heading)[block]


USERS_OF_HELPERS = """
    import unittest
    from helpers import *

    class TestOps(unittest.TestCase):
        @skip_if_no_cuda
        def test_cuda(self): ...
        @skip_if_no_accelerator
        def test_accelerator(self): ...
        @skip_if_rocm("wrong results")
        def test_not_rocm(self): ...
"""


@pytest.fixture
def port(project):
    """The files of steps 3 and 4."""
    gates, branch = blocks("migration.md", "4.")
    project.write("helpers.py", blocks("migration.md", "3.")[1])
    project.write("test_float8.py", gates)
    project.write("test_kernels.py", branch)
    return project


def after(project, cheaper, dearer, *args):
    """The run on the dearer cards, which goes by a run on the cheaper ones."""
    project.cuda(*cheaper)
    assert project.run("--hw-json=cheaper.json", *args).code == 0
    project.cuda(*dearer)
    run = project.run("--hw-covered-by=cheaper.json", *args)
    assert run.code == 0
    return run


@real_software
def test_the_port_changes_nothing_with_a_cpu_wheel_on_a_gpu_machine(project):
    use_real_frameworks(project).cuda(H100)
    old, new = blocks("migration.md", "3.")
    project.write("test_ops.py", USERS_OF_HELPERS)
    project.write("helpers.py", old)
    assert project.run("--hw-json=before.json").named("passed") == ["TestOps::test_not_rocm"]

    project.write("helpers.py", new)
    assert len(project.run("--hw-json=after.json").named("passed")) == 3
    assert project.hwgate("diff", "before.json", "after.json").code == 1

    project.write("pytest.ini", *blocks("migration.md", "2."))
    assert "is built without CUDA" in project.run("--hw-json=after.json").text
    assert project.hwgate("diff", "before.json", "after.json").code == 0


@pytest.mark.parametrize(("gpus", "passed"), [([], 0), ([T4], 0), ([H100], 2)])
def test_the_checks_that_are_written_out(port, gpus, passed):
    port.cuda(*gpus)
    run = port.run("-m", "gpu", "test_float8.py")
    assert (len(run.named("passed")), len(run.named("skipped"))) == (passed, 2 - passed)
    script = port.python("test_float8.py")
    assert script.code == 0
    assert "Ran 1 test" in script.text
    assert ("skipped=1" in script.text) == (passed == 0)


@real_software
def test_a_script_judges_the_build_too(port):
    use_real_frameworks(port).cuda(H100)
    assert "OK (skipped=1)" in port.python("test_float8.py", HWGATE_FRAMEWORK="torch").text


@pytest.mark.parametrize(
    ("cheaper", "dearer", "passed"),
    [
        (T4, L4, ["TestFloat8::test_linear", "test_kernels_agree"]),
        (L4, H100, ["test_rowwise_scaling", "test_kernels_agree"]),
    ],
    ids=["l4", "h100"],
)
def test_after_the_port_a_card_runs_only_what_is_new_on_it(port, cheaper, dearer, passed):
    port.write("test_ops.py", USERS_OF_HELPERS)
    assert after(port, [cheaper], [dearer]).named("passed") == passed


ASKS = "hw.meets('cuda(\">=9.0\")')"


@pytest.mark.parametrize(
    ("body", "passed"),
    [
        (f"def test_a(): {ASKS}", "a"),
        (f"{ASKS}\ndef test_a(): ...", "a b"),
        ("from torchao.utils import is_sm90\ndef test_a(): is_sm90()", "a b c"),
    ],
    ids=["test", "file", "helper"],
)
def test_what_runs_again_follows_from_the_place_of_the_call(project, body, passed):
    project.write("torchao/__init__.py", "")
    project.suite(f"def is_sm90(): return {ASKS}", "torchao/utils.py")
    project.suite(f"{body}\ndef test_b(): ...", "test_first.py")
    project.suite("def test_c(): ...", "test_second.py")
    run = after(project, [L4], [H100])
    assert run.named("passed") == [f"test_{name}" for name in passed.split()]
    shown = blocks("migration.md", "7.")[1].replace("2,675", "3").replace(":1134", ":3")
    assert (shown in run.text) == ("is_sm90" in body)


@pytest.mark.parametrize(("dearer", "passed"), [(L4, 0), (H100, 3)], ids=["l4", "h100"])
def test_the_fixture_for_a_library_that_picks_its_kernels(port, dearer, passed):
    port.write("test_ops.py", blocks("migration.md", "7.")[2] + dedent(USERS_OF_HELPERS))
    port.write("test_other.py", "def test_other(): ...")
    run = after(port, [T4], [dearer], "test_ops.py", "test_other.py")
    assert len(run.named("passed")) == passed


def test_no_recipe_keeps_a_test_that_has_nothing_to_learn_from_another_card(project):
    page = (ROOT / "docs/recipes.md").read_text()
    imports, *recipes = re.findall(r"```python\n(.*?)```", page, re.S)
    for number, code in enumerate(recipes):
        name = "conftest.py" if "json" in code else f"test_recipe_{number}.py"
        project.write(name, imports + re.sub(r"    import torch\n.*", "    ...", code, flags=re.S))
    project.write("known_failures.json", blocks("recipes.md", "Known failures")[0])
    project.write("torch/__init__.py", "")
    project.write("torch/version.py", "cuda = '12.8'")
    project.write("deep_gemm.py", "")
    project.write("mylib.py", "def cublaslt_version(): return 120103")
    project.env |= {"LOCAL_RANK": "0", "WORLD_SIZE": "8"}
    run = after(project, [H100] * 8, [gpu("9.0", "NVIDIA H200", 140 * 1024**3)] * 8)
    # One receives its device, and the other has a known failure.
    assert run.named("passed") == ["test_grid_covers_the_input[cuda]"]
    assert run.named("xfail") == ["test_head_size[192]"]


@real_software
@pytest.mark.parametrize(
    ("profile", "met"),
    [
        ("cpu", ""),
        ("t4", "gpu accelerator"),
        ("b200:2", "gpu accelerator count 8.9 10.* memory bf16"),
        ("mi300x", "gpu accelerator gfx94 memory bf16"),
        ("max1100", "accelerator xpu bf16"),
        ("m2max", "accelerator mps bf16"),
    ],
)
def test_the_table_of_pytorchs_checks(project, profile, met):
    rows = re.findall(r"\| `(~?hw\..*?)`", (ROOT / "docs/migration.md").read_text())[:12]
    names = "gpu accelerator xpu mps count 8.9 10.* gfx94 memory bf16 built not-hip"
    gates = [row.replace("hw.", "") for row in rows]
    outcomes, _ = use_real_frameworks(project).gate(*gates, args=[f"--hw-as={profile}"])
    passed = [name for name, one in zip(names.split(), outcomes, strict=True) if one == "passed"]
    assert (passed, set(outcomes)) == ([*met.split(), "not-hip"], {"passed", "skipped"})


@real_software
def test_code_that_takes_torch_devices(project):
    """A CPU wheel beside an H100: every cpu case computes, and no other case starts."""
    use_real_frameworks(project).cuda(H100)
    shutil.copy(ROOT / "examples/pytorch/test_layer.py", project.path)
    project.write("test_list.py", *blocks("migration.md", "6."))
    project.write("test_tolerance.py", recipe("Tolerances"))
    run = project.run("-W", "error")
    names = ["agrees_with_the_cpu", "bfloat16", "sum", "matmul"]
    assert run.named("passed") == [f"test_{name}[cpu]" for name in names]
    assert (len(run.named("skipped")), run.code) == (3 * len(names) + 1, 0)
    assert "is built without CUDA" in run.text


def test_the_example_without_pytorch(project):
    shutil.copy(ROOT / "examples/pytorch/test_layer.py", project.path)
    project.write("conftest.py", "import sys\nsys.modules['torch'] = None")
    project.write("test_other.py", "def test_other(): ...")
    run = project.run()
    assert run.code == 0
    assert "1 passed, 1 skipped" in run.text


@pytest.mark.parametrize(
    ("profile", "expected"),
    [("h100", {"cuda": 1e-2}), ("t4", {"cuda": 1e-4}), ("m2max", {"mps": 1e-3})],
)
def test_tolerances_follow_the_case(project, profile, expected):
    project.write("conftest.py", recipe("Tolerances"))
    project.write("torch/__init__.py", "")
    project.suite(f"""
        @pytest.mark.parametrize("device", hw.torch_devices())
        def test_it(device, tolerance): assert tolerance == {expected}.get(device, 1e-4)
    """)
    run = project.run(f"--hw-as={profile}")
    assert run.named("passed") == [f"test_it[{name}]" for name in ("cpu", *expected)]


def test_hypothesis_on_each_target(project):
    project.cuda(H100)
    project.write("test_given.py", recipe("Hypothesis"))
    run = project.run("--hw-targets=cpu,cuda,rocm", PYTEST_ADDOPTS="-p no:randomly")
    assert "hypothesis" in run.text  # Its plugin makes the health check.
    assert list(run.outcomes.values()) == ["passed", "passed", "skipped"]


@real_software
@pytest.mark.parametrize(("gpus", "outcome"), [([H100, H100], "passed"), ([H100, T4], "skipped")])
def test_each_rank_under_torchrun(project, gpus, outcome):
    use_real_frameworks(project).cuda(*gpus)
    project.write("test_ranks.py", recipe("A rank's own"))
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    run = project.python(*torchrun, *rendezvous, "-m", "pytest", "-qs")
    assert (run.code, run.text.count(f"1 {outcome}")) == (0, 2)
    used = sorted(re.findall(r"rank \d uses cuda:\d", run.text))
    assert used == ["rank 0 uses cuda:0", "rank 1 uses cuda:1"] * (outcome == "passed")


@pytest.mark.parametrize(
    ("profile", "xfailed"),
    [("h100", []), ("t4", ["test_conv[half]"]), ("mi250x", ["test_sort[1]", "test_sort[2]"])],
)
def test_known_failures_in_a_file(project, profile, xfailed):
    project.write("known_failures.json", blocks("recipes.md", "Known failures")[0])
    project.write("conftest.py", recipe("Known failures"))
    tests = """
        @pytest.mark.parametrize("size", [1, 2])
        def test_sort(size): assert False
        def test_sorted(): assert False
        @pytest.mark.parametrize("dtype", ["half", "float"])
        def test_conv(dtype): assert False
    """
    project.suite(tests, "test_ops.py")
    assert project.run(f"--hw-as={profile}").named("xfail") == xfailed


@pytest.mark.parametrize(
    ("machine", "xfailed"),
    [("mi300x", ["test_scan"]), ("h100", []), ("565.57.01", ["test_graph"]), ("570.86.15", [])],
)
def test_known_failures_of_a_vendor_or_a_driver(project, machine, xfailed):
    project.write("known_failures.json", blocks("recipes.md", "Known failures")[0])
    project.write("conftest.py", recipe("Known failures"))
    project.suite("def test_scan(): assert False\ndef test_graph(): assert False", "test_ops.py")
    if machine[0].isdigit():
        project.cuda(H100)
        profile = project.hwgate("detect", "--json").stdout.replace("570.86.15", machine)
        machine = project.write("runner.json", profile)
    run = project.run(f"--hw-as={machine}")
    assert run.named("xfail") == xfailed
    assert len(run.named("failed")) == 2 - len(xfailed)


def test_own_option_as_the_runs_device(project):
    project.cuda(H100)
    project.write("conftest.py", recipe("Your own `--device` option, for the whole"))
    project.suite("""
        DEVICE = hw.default_device()

        @pytest.mark.requires_cuda
        def test_cuda(): assert DEVICE == "cuda"
        def test_any(): print(f"on {DEVICE};")
    """)
    for args in (["--device=cpu"], ["--hw-device=cpu"], ["--device=cpu", "-n1"]):
        run = project.run("-rP", *args)
        assert run.outcomes == {"test_cuda": "skipped", "test_any": "passed"}
        assert "on cpu;" in run.text
    assert project.run("--device=cuda").named("passed") == ["test_cuda", "test_any"]
    assert project.run("--device=rocm").code == 1


@pytest.mark.parametrize(
    ("args", "passed", "skipped"),
    [
        ([], "cpu", ""),
        (["--device=cuda,mps"], "cuda", "mps"),
        (["--device=all"], "cpu cuda", "xpu mps"),
    ],
)
def test_own_option_for_a_fixtures_cases(project, args, passed, skipped):
    project.write("conftest.py", recipe("Your own `--device` option, for a fixture"))
    project.write("torch/__init__.py", "device = str")
    project.suite("def test_it(device): assert hw.meets(device)")
    run = project.run("--hw-as=t4", *args)
    assert run.named("passed") == [f"test_it[{name}]" for name in passed.split()]
    assert run.named("skipped") == [f"test_it[{name}]" for name in skipped.split()]


def test_simulator_job(project):
    project.write("test_kernels.py", recipe("A simulator", 0))
    setting, _, *args = shlex.split(blocks("recipes.md", "A simulator")[1])
    run = project.run(*args, **dict([setting.split("=")]))
    assert run.outcomes == {"test_kernel": "passed", "test_generated_ptx": "skipped"}
    assert "2 of 2 gated tests" in project.hwgate("merge", "simulator.json").text
    project.cuda(T4)
    assert len(project.run("--hw-covered-by=simulator.json").named("passed")) == 2
