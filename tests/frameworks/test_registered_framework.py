"""`add_framework`: a project's own build, with its own names for backends."""

import pytest
from drivers import H100
from records import nowhere

CONFTEST = """
    import os

    def built_with(backend):
        with open("asked", "a") as file:
            print(backend, file=file)
        assert backend != os.getenv("RAISES")
        return backend not in os.getenv("LACKS", "").split()

    def pytest_hwgate_register(registry):
        backends = {"llvm": "cpu", "c": None, "cuda": "cuda", "NVPTX": "cuda", "opencl": "opencl"}
        registry.add_framework("Tensor", backends, built_with=built_with, gpu_backends=["opencl"])
"""


@pytest.fixture
def tensor(project):
    project.write("conftest.py", CONFTEST)
    project.ini("hwgate_framework = tensor")
    project.cuda(H100)
    return project


def test_target_has_a_case_per_backend_and_the_build_decides_each(tensor):
    tensor.suite("def test_x(target): assert target.entry in 'llvm c cuda'")
    run = tensor.run(LACKS="NVPTX", HWGATE_BROKEN="error")
    assert run.named("passed") == ["test_x[llvm]", "test_x[c]", "test_x[cuda]"]
    assert run.named("skipped") == ["test_x[NVPTX]", "test_x[opencl]"]
    assert "needs NVPTX; NVPTX is absent: Tensor is built without NVPTX" in run.text
    on_gpu = ["test_x[cuda]", "test_x[NVPTX]", "test_x[opencl]"]
    assert list(tensor.run("-m", "gpu").outcomes) == on_gpu


def test_kind_is_absent_if_none_of_its_backends_is_built_in(tensor):
    assert tensor.gate("cuda", "~cuda", LACKS="cuda")[0] == ["passed", "skipped"]
    assert tensor.gate("cuda", "~cuda", LACKS="cuda NVPTX")[0] == ["skipped", "passed"]


def test_built_with_runs_once_for_each_backend_that_a_test_needs(tensor):
    assert tensor.gate("cuda", "cuda('>=9')")[0] == ["passed", "passed"]
    assert (tensor.path / "asked").read_text().split() == ["cuda"]


def test_exception_in_built_with_is_always_an_error(tensor):
    args = ["--hw-broken=skip", "--hw-json=record.json"]
    outcomes, run = tensor.gate("cuda", "~cuda", "cpu", args=args, RAISES="cuda")
    assert outcomes == ["error", "error", "passed"]
    assert "Tensor's built_with('cuda') raised AssertionError" in run.text


def test_entries_keep_their_spelling_and_the_projects_own_keys(tensor):
    tensor.suite("""
        ENTRIES = [
            "nvptx",
            "cuda -arch=sm_80 -libs=cudnn,cublas",
            {"kind": "llvm", "mtriple": "aarch64", "mattr": ["+sve"]},
            {"kind": "llvm", "mtriple": "x86_64", "host": {"kind": "c"}},
            {"kind": "cuda", "arch": "sm_100a"},
        ]

        @pytest.mark.parametrize_targets(*ENTRIES)
        def test_x(target): ENTRIES.remove(target.entry)
    """)
    run = tensor.run()
    assert run.named("passed") == [
        *("test_x[nvptx]", "test_x[cuda -arch=sm_80 -libs=cudnn,cublas]"),
        *("test_x[target2]", "test_x[target3]"),
    ]
    assert run.named("skipped") == ["test_x[target4]"]


def test_name_and_dict_of_one_backend_are_two_cases(tensor):
    tensor.suite("""
        ENTRIES = ["llvm", {"kind": "llvm"}, {"kind": "llvm", "jit": "mcjit"}]

        @pytest.mark.parametrize_targets(*ENTRIES)
        def test_x(target): ENTRIES.remove(target.entry)
    """)
    assert tensor.run().named("passed") == ["test_x[llvm]", "test_x[target1]", "test_x[target2]"]


def test_list_with_pytest_param_is_led_to_indirect_which_keeps_its_ids(tensor):
    tensor.suite("""
        ENTRIES = ["c", pytest.param("opencl", id="mali"), {"kind": "cuda"}]

        @pytest.mark.parametrize_targets(ENTRIES)
        def test_marker(target): pass

        @pytest.mark.parametrize("size", [8])
        @pytest.mark.parametrize("target", ENTRIES, indirect=True)
        def test_x(target, size): assert target.entry in ENTRIES
    """)
    run = tensor.run()
    assert run.outcomes == {
        "test_marker[none]": "error",
        "test_x[c-8]": "passed",
        "test_x[mali-8]": "skipped",
        "test_x[target2-8]": "passed",
    }
    assert "it takes no pytest.param; for marks or ids of your own, write" in run.text


def test_name_means_that_backend_alone(tensor):
    tensor.suite("""
        @pytest.mark.parametrize_targets("cuda", "nvptx", "c", "llvm")
        def test_named(target): pass

        @pytest.mark.exclude_targets("cuda")
        def test_excluded(target): pass

        @pytest.mark.known_failing_targets("nvptx")
        def test_known(target): assert target.entry != "nvptx"

        @pytest.mark.requires_hw(~hw.backend("nvptx"))
        def test_gated(target): pass

        def test_enabled():
            names = ["nvptx", {"kind": "nvptx", "x": 1}, "cuda -arch=sm_80", "c", "llvm", "opencl"]
            assert list(map(hw.device_enabled, names)) == [True] * 4 + [False] * 2
            assert [target.entry for target in hw.enabled_targets()] == ["cuda", "nvptx"]
    """)
    assert tensor.run("--hw-targets=cuda;nvptx").outcomes == {
        **dict.fromkeys(["test_named[cuda]", "test_named[nvptx]", "test_named[c]"], "passed"),
        "test_named[llvm]": "skipped",
        "test_excluded[nvptx]": "passed",
        "test_known[cuda]": "passed",
        "test_known[nvptx]": "xfail",
        "test_gated[cuda]": "passed",
        "test_enabled": "passed",
    }
    run = tensor.run("--hw-targets=cuda", "-k", "named and nvptx")
    assert "nvptx is disabled: it is not listed in --hw-targets" in run.text.lower()


def test_backend_on_the_host_is_a_gate_in_any_case(tensor):
    tensor.suite("""
        @pytest.mark.requires_llvm
        @pytest.mark.parametrize_targets("cuda")
        def test_x(target): pass

        @pytest.mark.requires_hw("llvm & c")
        def test_text(): pass
    """)
    assert tensor.run("--hw-json=record.json").named("passed") == ["test_x[cuda]", "test_text"]
    assert "needs llvm; llvm is absent" in tensor.run(LACKS="llvm").text
    assert tensor.run("--hw-targets=cuda;c").named("skipped") == ["test_x[cuda]", "test_text"]
    assert "requires_llvm(" in tensor.run("--markers").text


def test_conftest_sets_a_list_with_dicts(tensor):
    listed = ["llvm", "cuda", {"kind": "cuda", "libs": ["cudnn"]}]
    hook = f"\n    def pytest_configure(config): config.option.hw_targets = {listed}"
    tensor.write("conftest.py", CONFTEST + hook)
    tensor.suite(f"""
        @pytest.mark.exclude_targets("llvm")
        def test_x(target): assert target.entry in {listed}
    """)
    assert sorted(tensor.run("-n1").named("passed")) == ["test_x[cuda]", "test_x[target1]"]


def test_backend_is_the_runs_device_also_in_a_child(tensor):
    tensor.suite("""
        import subprocess, sys

        @pytest.mark.requires_hw(hw.backend("nvptx") & hw.cuda(">=9") & ~hw.backend("cuda"))
        def test_x():
            code = "import pytest_hwgate as hw; assert hw.default_device() == 'NVPTX'"
            subprocess.run([sys.executable, "-c", code], check=True)
    """)
    assert tensor.run("--hw-device=nvptx").outcomes == {"test_x": "passed"}
    assert tensor.run("--hw-device=auto").outcomes == {"test_x": "skipped"}
    tensor.run("--hw-device=nvptx", LACKS="NVPTX").refused("built without NVPTX", code=1)


def test_backend_that_only_the_build_lacks_is_a_gap(tensor):
    tensor.suite("def test_x(target): pass")
    tensor.run("--hw-json=a.json", LACKS="NVPTX")
    assert nowhere(tensor, "a") == {"test_x[NVPTX]"}


def test_profile_is_not_held_against_the_build(tensor):
    assert tensor.gate("cuda", args=["--hw-as=t4"], LACKS="cuda NVPTX")[0] == ["passed"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'torch', {'a': 'cpu'}", "already taken"),
        ("'x', ['cpu']", "must map its names to kinds"),
        ("'x', {'a': 'cdua'}", "did you mean 'cuda'"),
        ("'x', {'a b': 'cpu'}", "cannot name a backend"),
        ("'x', {'a': 'cpu', 'A': 'cuda'}", "differ only in letter case"),
        ("'x', {'a': 'cpu'}, gpu_backends=['b']", "unknown backend of x 'b'"),
        ("'y', {'a': 'cpu'}", "unknown framework 'x'"),
    ],
)
def test_bad_framework_is_a_usage_error(project, arguments, message):
    hook = f"def pytest_hwgate_register(registry): registry.add_framework({arguments})"
    project.write("conftest.py", hook)
    project.run("--hw-framework=x").refused(message)
