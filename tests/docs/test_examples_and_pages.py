"""The examples and the docs' code, run as written."""

import json
import re
import shlex
import shutil

import pytest
from drivers import H100, gpu
from paths import ROOT


def blocks(page, language="python"):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


@pytest.fixture
def examples(project):
    shutil.copytree(ROOT / "examples", project.path, dirs_exist_ok=True)
    return project


def test_examples_on_a_bare_machine(examples):
    run = examples.run("--hw-report")
    assert run.code == 0
    assert {"test_closure_survives_pickling", "test_block_sum[cpu]"} <= set(run.named("passed"))
    assert {"test_saxpy", "test_squares[cuda]"} <= set(run.named("skipped"))


def test_examples_with_every_driver(examples):
    examples.cuda(H100)
    examples.pocl()
    examples.lavapipe()
    # No stand-in runs a kernel, and the porting guide's tests have PyTorch and JAX.
    ignored = [f"--ignore={name}" for name in ("test_cuda.py", "pytorch", "jax")]
    run = examples.run("-m", "not accel", *ignored)
    assert (len(run.named("passed")), run.named("skipped"), run.code) == (5, [], 0)


@pytest.fixture
def recipes(project):
    imports, *markers, whole_module = blocks("docs/recipes.md")
    # test_pytorch_migration.py runs these, each in the setting that it needs.
    elsewhere = "tolerance|given|RANKS|def pytest_|CUDASIM"
    markers = [code for code in markers if not re.search(elsewhere, code)]
    project.write("test_recipes.py", "\n".join([imports, *markers]))
    project.write("test_module.py", imports + whole_module)
    project.write("deep_gemm.py", "")
    project.write("torch/__init__.py", "")
    project.write("torch/version.py", "cuda = '12.8'")
    project.write("mylib.py", "import os\ndef cublaslt_version(): return int(os.environ['LT'])")
    project.env |= {"LT": "120103", "WORLD_SIZE": ""}
    return project


EVERYWHERE = "backend[triton] attention[128-True] attention[256-False] head_size[128]"
ONE_GPU = f"{EVERYWHERE} sharding[1]"
UNAFFECTED = "attention[256-True] head_size[192]"
BLACKWELL = f"{ONE_GPU} long_context fp8 backend[cutlass] head_size[192]"
HOPPERS = f"{ONE_GPU} sharding[2] sharding[4] long_context fp8 attention[256-True] whole_module"


@pytest.mark.parametrize(
    ("profile", "env", "passed"),
    [
        ("cpu", {}, f"{EVERYWHERE} {UNAFFECTED}"),
        ("l4", {}, f"{ONE_GPU} {UNAFFECTED} fp8"),
        ("l4", {"LT": "120000"}, f"{ONE_GPU} {UNAFFECTED}"),
        ("h100:8", {}, HOPPERS),
        ("h100:8", {"WORLD_SIZE": "8"}, f"{HOPPERS} all_reduce"),
        ("b200", {}, f"{BLACKWELL} blackwell_gemm"),
    ],
)
def test_recipes(recipes, profile, env, passed):
    run = recipes.run("--hw-as", profile, **env)
    assert run.code == 0
    assert sorted(run.named("passed")) == sorted(f"test_{name}" for name in passed.split())
    assert run.named("xfail") == (["test_head_size[192]"] if "h100" in profile else [])


@pytest.mark.parametrize(
    ("card", "build", "outcome"),
    [("10.0", "12.6", "skipped"), ("11.0", "12.8", "skipped"), ("11.0", "13.0", "passed")],
)
def test_recipe_for_a_card_and_a_build(recipes, card, build, outcome):
    recipes.cuda(gpu(card))
    recipes.write("torch/version.py", f"cuda = {build!r}")
    assert recipes.run().outcomes["test_blackwell_gemm"] == outcome


@pytest.mark.parametrize(("platform", "outcome"), [("NVIDIA CUDA", "xfail"), ("Other", "failed")])
def test_recipe_for_one_opencl_platform(recipes, platform, outcome):
    recipes.opencl_standin()
    assert recipes.run(STANDIN_PLATFORM=platform).outcomes["test_scan[opencl]"] == outcome


@pytest.mark.parametrize(
    ("machine", "features", "passed"),
    [
        ("aarch64", ["asimd", "sve"], ["test_sve"]),
        ("aarch64", ["asimd"], []),
        ("x86_64", ["avx_vnni"], ["test_vnni"]),
        ("x86_64", ["avx512_vnni"], ["test_vnni"]),
    ],
)
def test_recipes_for_cpus(recipes, machine, features, passed):
    profile = json.loads(blocks("docs/formats.md", "json")[0])
    profile["runtimes"]["cpu"]["devices"][0] |= {"arch": machine, "features": features}
    recipes.write("cpu.json", json.dumps(profile))
    assert recipes.run("-k", "sve or vnni", "--hw-as=cpu.json").named("passed") == passed


def test_every_marker_in_the_migration_tables_is_well_formed(project):
    after = re.findall(r"^\|.*\| (.*) \|$", (ROOT / "docs/migration.md").read_text(), re.M)
    markers = re.findall(r"`(requires_[^`]*)`", " ".join(after))
    outcomes, _ = project.gate(*markers, args=["--hw-as=h100"])
    assert len(outcomes) >= 8
    assert set(outcomes) == {"passed", "skipped"}


def test_record_in_the_docs_merges_and_their_script_reads_it(project):
    project.write("record.json", blocks("docs/formats.md", "json")[1])
    assert "test_tma (2 cases)" in project.hwgate("merge", "record.json").text
    printed = project.python("-c", blocks("docs/formats.md")[0]).text
    assert printed.splitlines()[0] == "test_gemm.py::test_tma[64] skipped"


def test_readme_and_hand_written_profile(project):
    project.write("test_readme.py", blocks("README.md")[0])
    project.write("rubin.json", blocks("docs/formats.md", "json")[0])
    run = project.run("--hw-as=rubin.json")
    assert (run.code, run.outcomes["test_tma"]) == (0, "passed")


def test_readme_shows_what_is_printed(project):
    project.write("test_gemm.py", blocks("README.md")[0])
    skip_line, report = blocks("README.md", "text")
    printed = project.run("--hw-as=l4", "--hw-report").text
    assert skip_line in printed
    assert [line for line in report.splitlines() if line not in printed] == []


def test_guide_from_start_to_end(project):
    project.write("test_guide.py", "\n".join(blocks("docs/guide.md")))
    project.write("pytest.ini", blocks("docs/guide.md", "ini")[0])
    project.cuda(H100)
    runs = []
    for command in blocks("docs/guide.md", "sh"):
        program, *args = shlex.split(command)
        runs.append(project.python("-m", program.replace("hwgate", "pytest_hwgate"), *args))
    assert blocks("docs/guide.md", "text")[0] in runs[0].text
    # One H100 cannot run test_all_reduce, which the merge and the fleet plan both say.
    assert [run.code for run in runs] == [0, 0, 0, 0, 1, 1]
    assert all("test_all_reduce" in run.text for run in runs[-2:])


def test_pages_on_frameworks_and_on_adding_a_runtime(project):
    probe, conftest = blocks("docs/adding-a-runtime.md")
    project.write("tools/npu.py", probe)
    project.write("conftest.py", conftest)
    project.write("test_frameworks.py", "\n".join(blocks("docs/frameworks.md")))
    assert project.gate("requires_npu('n1')")[0] == ["passed"]
    run = project.run("test_frameworks.py", "--hw-as=t4")
    assert (run.named("passed"), run.code) == (["test_add[cpu]", "test_add[cuda]"], 0)


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))])
def test_links_lead_somewhere(page):
    path = ROOT / page
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", path.read_text()):
        linked = path.parent / file if file else path
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
