"""The `target` fixture, the target list, and Target."""

import json

import pytest
from drivers import H100, T4

ALL_KINDS = ["cpu", "cuda", "rocm", "opencl", "vulkan", "metal", "webgpu"]


def ids(run):
    return [name.partition("[")[2][:-1] for name in run.outcomes]


def test_ids_are_the_same_everywhere_and_absent_targets_skip(project):
    project.suite("def test_x(target): assert target.max_threads_per_block >= 1")
    run = project.run()
    assert (ids(run), run.named("passed")) == (ALL_KINDS, ["test_x[cpu]"])
    project.cuda(T4)
    project.pocl()
    project.lavapipe()
    run = project.run()
    assert ids(run) == ALL_KINDS
    assert run.named("skipped") == ["test_x[rocm]", "test_x[metal]"]


@pytest.mark.parametrize(
    "text", ["llvm,cuda:1", " CPU ; Cuda : 1;", "cpu\r\ncuda:1 cpu", '["cpu", "cuda:1"]']
)
def test_list_as_people_type_it(project, text):
    project.suite("def test_x(target): pass")
    assert ids(project.run(HWGATE_TARGETS=text)) == ["cpu", "cuda:1"]


def test_binds_the_first_device_that_qualifies(project):
    project.cuda(T4, H100, H100)
    project.suite("""
        @pytest.mark.requires_cuda_compute_version(9)
        def test_bound(target):
            assert (target.index, target.torch_device) == (1, "cuda:1")
            assert hw.meets("cuda('sm_90a')") and not hw.meets("cpu")

        @pytest.mark.requires_cuda(">=9", count=2)
        def test_two(target): assert target.index == 1

        @pytest.mark.requires_cuda(">=9", count=3)
        def test_three(target): pass

        @pytest.mark.requires_cuda(">=10")
        def test_none(target): pass

        def test_afterwards(): assert hw.meets("cpu") and not hw.meets("cuda('sm_90a')")
    """)
    run = project.run()
    assert run.named("passed") == ["test_bound[cuda]", "test_two[cuda]", "test_afterwards"]
    assert run.named("skipped") == ["test_three[cuda]", "test_none[cuda]"]


def test_wider_fixture_is_not_judged_by_the_first_case_that_uses_it(project):
    project.cuda(T4)
    project.suite("""
        @pytest.fixture(scope="module")
        def reference(): hw.require("cuda")

        def test_x(target, reference): pass
    """)
    assert project.run("--hw-targets=cpu,cuda").named("passed") == ["test_x[cpu]", "test_x[cuda]"]


@pytest.mark.parametrize(
    ("mark", "expected"),
    [
        ("requires_gpu", ALL_KINDS[1:]),
        ("requires_hw('cuda | opencl')", ["cuda", "opencl"]),
        ("requires_hw('~cuda')", [kind for kind in ALL_KINDS if kind != "cuda"]),
        ("requires_hw('~cuda(\">=9\")')", ALL_KINDS),
        ("requires_hw('cuda | env(\"X\")')", ALL_KINDS),
        ("requires_cuda(when=lambda: True)", ALL_KINDS),
        ("exclude_targets('LLVM', 'rocm, metal')", ["cuda", "opencl", "vulkan", "webgpu"]),
        ("parametrize_targets('cuda:1', {'kind': 'llvm'})", ["cuda:1", "cpu"]),
    ],
)
def test_cases_that_can_never_run_are_not_generated(project, mark, expected):
    project.suite(f"@pytest.mark.{mark}\ndef test_x(target): pass")
    assert ids(project.run()) == expected


def test_no_listed_kind_left_is_one_skip_and_no_kind_at_all_is_an_error(project):
    project.ini("hwgate_targets = cpu")
    project.suite("""
        @pytest.mark.requires_cuda
        def test_unlisted(target): pass

        @pytest.mark.requires_cuda
        @pytest.mark.requires_opencl
        def test_impossible(target): pass

        @pytest.mark.parametrize_targets("cdua")
        def test_misspelt(target): pass

        @pytest.mark.parametrize_targets("cpu")
        def test_without_the_fixture(): pass

        def test_too_late(request): request.getfixturevalue("target")
    """)
    run = project.run()
    assert list(run.outcomes.values()) == ["skipped", "error", "error", "error", "failed"]
    assert "it is not listed in the ini key hwgate_targets" in run.text
    assert "no kind of target could run this test: it needs cuda & opencl" in run.text
    assert "did you mean 'cuda'" in run.text


def test_gates_on_parameters_skip_cases_and_never_remove_them(project):
    project.cuda(T4)
    project.suite("""
        @pytest.mark.parametrize("n", [
            pytest.param(1, marks=pytest.mark.requires_cuda),
            pytest.param(2, marks=pytest.mark.exclude_targets("cuda")),
            pytest.param(3, marks=pytest.mark.known_failing_targets("cuda")),
            pytest.param(4, marks=pytest.mark.parametrize_targets("cuda")),
        ])
        def test_x(n, target): assert (n, target.kind) != (3, "cuda")

        @pytest.mark.requires_module("gone", when=lambda target: target.is_nvidia_gpu())
        @pytest.mark.xfail_hw("cpu", when=lambda target: target.kind == "cuda")
        def test_when(target): pass

        @pytest.mark.known_failing_targets("cpu")
        def test_strict(target): pass
    """)
    assert project.run("--hw-targets=cpu,cuda").outcomes == {
        "test_x[1-cpu]": "skipped",
        "test_x[1-cuda]": "passed",
        "test_x[2-cpu]": "passed",
        "test_x[2-cuda]": "skipped",
        "test_x[3-cpu]": "passed",
        "test_x[3-cuda]": "xfail",
        "test_x[4-cpu]": "skipped",
        "test_x[4-cuda]": "passed",
        "test_when[cpu]": "passed",
        "test_when[cuda]": "skipped",
        "test_strict[cpu]": "failed",
        "test_strict[cuda]": "passed",
    }


def test_each_device(project):
    project.cuda(T4, H100)
    project.suite("""
        @pytest.mark.parametrize_targets(each_device=True)
        @pytest.mark.requires_gpu(supports="fp8")
        def test_x(target): assert target.index == 1
    """)
    assert project.run("--hw-targets=cuda,rocm").outcomes == {
        "test_x[cuda:0]": "skipped",
        "test_x[cuda:1]": "passed",
        "test_x[rocm]": "skipped",
    }


def test_broken_runtime_errors_its_case_only(project):
    project.cuda(T4, driver=803)
    project.suite("def test_x(target): pass")
    run = project.run("--hw-targets=cpu,cuda")
    assert run.outcomes == {"test_x[cpu]": "passed", "test_x[cuda]": "error"}


def test_given_values_shape_the_target_but_gates_judge_the_device(project):
    project.cuda(T4, H100)
    project.suite("""
        @pytest.mark.requires_cuda(where=lambda device: device.max_threads_per_block == 1024)
        def test_x(target):
            print("GOT", target, target.arch, target.max_threads_per_block, target.thread_warp_size)
    """)
    configs = [
        {"kind": "CUDA", "from_device": 1, "Max_Threads_Per_Block": 256},
        {"kind": "cuda", "arch": "SM_80"},
        {"kind": "cuda", "arch": "sm_100a"},
        {"kind": "cuda", "from_device": 2},
    ]
    run = project.run("-rP", "--hw-targets", " ".join(map(json.dumps, configs)))
    assert ids(run) == ["cuda:1", "cuda-arch_sm_80", "cuda-arch_sm_100a", "cuda:2"]
    assert list(run.outcomes.values()) == ["passed", "passed", "skipped", "skipped"]
    assert "GOT cuda:1 sm_90 256 32" in run.text
    assert "GOT cuda:1 sm_80 1024 32" in run.text


def test_defaults_fill_what_the_device_does_not_report(project):
    project.lavapipe()
    project.suite("""
        def test_x(target, hardware):
            assert hardware.devices("webgpu")[0].thread_warp_size is None
            assert target.thread_warp_size == 1
    """)
    assert project.run("--hw-targets=webgpu").named("passed") == ["test_x[webgpu]"]


def test_target_is_a_value_that_round_trips(project):
    project.cuda(T4)
    project.pocl()
    project.lavapipe()
    project.suite("""
        import copy, json, pickle

        def test_x(target):
            config = json.loads(json.dumps(target.to_config()))
            same = [hw.Target.from_device(config), hw.Target.from_device(str(target))]
            same += [pickle.loads(pickle.dumps(target)), copy.deepcopy(target)]
            assert set(same) == {target}
            assert target.attrs["kind"] == target.kind and target.attrs["name"] == target.name
            assert hw.device_enabled(target)
            with pytest.raises(AttributeError):
                target.index = 1
    """)
    run = project.run()
    assert (len(run.named("passed")), run.code) == (5, 0)


def test_functions_for_code_that_loops(project):
    project.cuda(T4, H100)
    project.pocl()
    project.suite("""
        from types import SimpleNamespace

        def test_x():
            assert [str(target) for target in hw.enabled_targets()] == ["cpu:0", "cuda:1"]
            tvm_target = SimpleNamespace(kind=SimpleNamespace(name="llvm"))
            assert all(map(hw.device_enabled, ["CUDA", "cuda:1", {"kind": "cuda"}, tvm_target]))
            assert not any(map(hw.device_enabled, ["cuda:0", "opencl", "rocm"]))
            with pytest.raises(ValueError, match="did you mean 'cuda'"):
                hw.device_enabled("cudaa")
            with pytest.raises(LookupError, match="cuda has 2 devices"):
                hw.Target.from_device("cuda:2")
            with pytest.raises(hw.GateError, match="not an OpenCL device"):
                hw.Target.from_device("cuda").opencl_device()
    """)
    assert project.run("--hw-targets=cpu,cuda:1,rocm").code == 0


OWN_FIXTURE = "import pytest\n@pytest.fixture\ndef target(): return 'mine'\n"
OWN_HOOK = "def pytest_generate_tests(metafunc): metafunc.parametrize('n, target', [(1, 'mine')])"


@pytest.mark.parametrize(
    ("file", "text", "mark", "name"),
    [
        ("conftest.py", OWN_FIXTURE, "", "test_x"),
        ("mine.py", OWN_FIXTURE, "", "test_x"),
        ("conftest.py", "", "@pytest.mark.parametrize('target', ['mine'])", "test_x[mine]"),
        ("conftest.py", OWN_HOOK, "@pytest.mark.usefixtures('n')", "test_x[1-mine]"),
    ],
)
def test_a_projects_own_target_is_left_alone(project, file, text, mark, name):
    project.write("mine.py", "")
    project.write(file, text)
    project.suite(f"{mark}\ndef test_x(target): assert target == 'mine'")
    assert project.run("-p", "mine").outcomes == {name: "passed"}


def test_a_project_can_wrap_the_fixture(project):
    project.suite("""
        @pytest.fixture
        def target(target): return target.kind.upper()

        def test_x(target): assert target == "CPU"
    """)
    run = project.run("--hw-targets=cpu,cuda")
    assert run.outcomes == {"test_x[cpu]": "passed", "test_x[cuda]": "skipped"}


def test_a_project_can_parametrize_the_fixture_indirectly(project):
    project.suite("""
        @pytest.mark.parametrize("target", ["llvm", "cuda"], indirect=True)
        def test_x(target): assert target.kind == "cpu"
    """)
    assert project.run().outcomes == {"test_x[llvm]": "passed", "test_x[cuda]": "skipped"}


def test_module_level_require_binds_the_cases_of_the_kind_that_it_names(project):
    project.cuda(H100, T4)
    project.suite("hw.require(hw.cuda('>=9.0') & hw.cpu)\ndef test_x(target): pass")
    assert project.run("--hw-targets=cpu,cuda:0,cuda:1").outcomes == {
        "test_x[cpu]": "passed",
        "test_x[cuda:0]": "passed",
        "test_x[cuda:1]": "skipped",
    }


def test_kind_that_a_test_names_stays_on_the_listed_device(project):
    project.cuda(T4, H100, T4)
    project.suite("""
        @pytest.mark.parametrize_targets("cuda")
        def test_named(target): assert target.index == hw.Target.from_device("cuda").index == 1

        @pytest.mark.parametrize("target", ["cuda"], indirect=True)
        def test_indirect(target): assert target.index == 1

        @pytest.mark.parametrize_targets("cuda", each_device=True)
        def test_each(target): assert target.index == 1
    """)
    run = project.run("--hw-targets=cpu,cuda:1")
    assert run.named("passed") == ["test_named[cuda]", "test_indirect[cuda]", "test_each[cuda:1]"]
    assert run.code == 0


def test_fixture_that_a_file_parametrizes_itself_no_longer_asks_for_target(project):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef ctx(target): return target")
    project.suite("""
        def pytest_generate_tests(metafunc): metafunc.parametrize("ctx", ["mine"])
        def test_x(ctx): assert ctx == "mine"
    """)
    assert project.run().outcomes == {"test_x[mine]": "passed"}


def test_reason_is_shown_where_the_runtime_is_absent(project):
    project.suite("@pytest.mark.requires_cuda(reason='uses TMA')\ndef test_x(target): pass")
    assert "uses TMA: needs CUDA; cuda is absent" in project.run().text


def test_reason_names_the_first_device_and_the_best_other_one(project):
    project.cuda(T4 * 7, H100, T4 * 7)
    project.suite("@pytest.mark.requires_cuda('>=10')\ndef test_x(target): pass")
    assert ">=10; cuda:0 is Tesla T4 (7.5); cuda:7 is NVIDIA H100 80GB HBM3 (9.0)\n" in (
        project.run().text
    )


def test_unknown_kind_is_one_error_that_points_to_add_kind(project):
    project.suite("@pytest.mark.parametrize_targets('npu')\ndef test_x(target): pass")
    run = project.run()
    assert run.outcomes == {"test_x[none]": "error"}
    assert "add_kind" in run.text


def test_entry_picks_by_platform_or_device_name(project):
    project.pocl()
    project.opencl_standin()
    project.env["STANDIN_PLATFORM"] = "NVIDIA CUDA"
    project.suite("def test_x(target): print('GOT', target.attrs['platform'])")
    run = project.run("-rPs", "--hw-targets=opencl:PoCL,opencl:k40,opencl:radeon")
    assert ids(run) == ["opencl:pocl", "opencl:k40", "opencl:radeon"]
    assert list(run.outcomes.values()) == ["passed", "passed", "skipped"]
    assert run.text.index("GOT Portable Computing Language") < run.text.index("GOT NVIDIA CUDA")
    gates = ["opencl(platform='nvidia*')", "opencl(platform='pocl')"]
    assert project.gate(*gates)[0] == ["passed", "skipped"]


SESSION_SUITE = """
    loaded = []

    @pytest.fixture(scope="session")
    def model(session_target):
        loaded.append(str(session_target))
        assert hw.meets("cuda") == (session_target.kind == "cuda")
        return session_target

    def test_a(model): assert hw.meets("cpu") == (model.kind == "cpu")

    @pytest.mark.requires_cuda(">=9")
    def test_hopper(model): pass

    @pytest.mark.exclude_targets("cpu")
    def test_not_on_cpu(model): pass

    @pytest.mark.parametrize_targets("cpu")
    @pytest.mark.known_failing_targets("cpu")
    def test_only_on_cpu(model): assert False

    def test_z(model): assert len(loaded) == len(set(loaded))
"""


@pytest.mark.parametrize(("entry", "on_hopper"), [("cuda", "skipped"), ("cuda:1", "passed")])
def test_session_target_groups_tests_by_device_and_is_never_steered(project, entry, on_hopper):
    project.cuda(T4, H100)
    project.suite(SESSION_SUITE)
    run = project.run(f"--hw-targets=cpu,{entry}")
    assert ids(run) == ["cpu"] * 5 + [entry] * 5
    assert list(run.outcomes.values()) == [
        *("passed", "skipped", "skipped", "xfail", "passed"),
        *("passed", on_hopper, "passed", "skipped", "passed"),
    ]


def test_session_target_with_no_case_that_could_run_is_an_error(project):
    project.suite("@pytest.mark.requires_hw('cuda & opencl')\ndef test_x(session_target): pass")
    run = project.run()
    assert set(run.outcomes.values()) == {"error"}
    assert "hwgate_targets" in run.text
