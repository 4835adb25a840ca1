"""What one test, module or fixture asks or changes is credited to it, and to nothing else."""

import pytest
from drivers import H100, T4


def test_module_level_require_reaches_its_tests_whoever_imported_the_module(project):
    project.cuda(H100)
    project.suite("hw.require(hw.cuda)\ndef test_x(): pass")
    project.suite("def test_plain(): pass", name="test_z.py")
    assert project.run("--doctest-modules", "-m", "gpu").outcomes == {"test_x": "passed"}


@pytest.mark.parametrize("paths", [["gpu", "cpu"], []])
def test_require_in_a_conftest_reaches_its_folder(project, paths):
    project.cuda(H100)
    project.write("gpu/conftest.py", "import pytest_hwgate as hw\nhw.require(hw.cuda)")
    project.write("gpu/test_a.py", "def test_inside(): pass")
    project.write("cpu/test_b.py", "def test_outside(): pass")
    assert project.run("-m", "gpu", *paths).outcomes == {"test_inside": "passed"}


def test_require_at_the_top_of_a_helper_reaches_every_file_that_imports_it(project):
    project.cuda(H100)
    project.suite("hw.require('cuda')\nSIZE = 1", name="package/helper.py")
    project.write("package/__init__.py", "")
    project.write("package/middle.py", "from . import (\n    helper,\n)")
    heads = ["import package.helper", "from package.helper import SIZE", "import package.middle"]
    for number, head in enumerate(heads):
        project.suite(f"{head}\ndef test_{number}(): pass", name=f"test_{number}.py")
    project.suite("import package\ndef test_plain(): pass")
    assert project.run("-m", "gpu").named("passed") == ["test_0", "test_1", "test_2"]


def test_require_that_a_module_catches_gates_nothing(project):
    project.suite("""
        try:
            hw.require("cuda")
        except pytest.skip.Exception:
            pass

        def test_x(): pass
    """)
    assert project.run("-m", "not gpu").outcomes == {"test_x": "passed"}


def test_fault_that_a_module_catches_is_not_the_first_tests(project):
    project.cuda(T4, driver=803)
    project.suite("""
        try:
            hw.meets("cuda")
        except hw.GateError:
            pass

        @pytest.mark.xfail(run=False)
        def test_x(): pass
    """)
    assert project.run().outcomes == {"test_x": "xfail"}


def test_meets_inside_the_register_hook(project):
    project.write(
        "conftest.py",
        """
        import pytest_hwgate as hw

        def pytest_hwgate_register(registry):
            has_cpu = hw.meets("cpu")
            registry.add_fact(lambda: has_cpu, name="has_cpu")
            assert hw.meets("has_cpu")
        """,
    )
    assert project.gate("requires_has_cpu")[0] == ["passed"]


def test_subclass_may_switch_off_a_gated_test(project):
    project.suite("""
        class TestBase:
            @pytest.mark.requires_hw("cpu")
            def test_x(self): pass

        class TestWithout(TestBase):
            test_x = None
            def test_y(self): pass

        @pytest.mark.requires_hw("cpu")
        def test_off(): pass

        test_off = None
    """)
    assert list(project.run().outcomes) == ["TestBase::test_x", "TestWithout::test_y"]


def test_asking_a_device_for_what_it_lacks_is_the_tests_own_failure(project):
    project.lavapipe()
    project.suite("""
        pytestmark = pytest.mark.parametrize_targets("vulkan")

        @pytest.mark.known_failing_targets("vulkan")
        def test_torch(target): target.torch_device

        @pytest.mark.known_failing_targets("vulkan")
        def test_opencl(target): target.opencl_device()

        def test_hasattr(target): assert not hasattr(target, "torch_device")
    """)
    assert list(project.run().outcomes.values()) == ["xfail", "xfail", "passed"]


def test_repeated_require_is_recorded_once(project):
    project.suite("""
        def test_x():
            for _ in range(500):
                hw.require("cpu | rocm('gfx942')")
    """)
    project.run("--hw-json=record.json")
    assert 1 <= (project.path / "record.json").read_text().count("gfx942") <= 2


def test_machines_and_requirements_pickle(project):
    project.cuda(T4)
    project.suite("""
        import pickle

        def test_x(hardware):
            values = [hw.detect(), hardware, hw.cuda(">=7"), hw.module("json")]
            with open("values", "wb") as file:
                pickle.dump(values, file)
    """)
    assert project.run().code == 0
    code = """if True:
        import pickle
        machine, _, a, b = pickle.load(open("values", "rb"))
        either = a | b | "rocm"
        import pytest_hwgate as hw
        print(machine.devices("cuda"), either, hw.meets(either), a == hw.cuda(">=7"))
        print(pickle.loads(pickle.dumps(hw.detect())).runtime("cuda").state)
    """
    assert project.python("-c", code, STANDIN_GPUS=H100).text.splitlines() == [
        "[<Target cuda:0 Tesla T4 (7.5)>] cuda('>=7') | module('json') | rocm True True",
        "available",
    ]


MOVES_THE_MASK = """
    @pytest.fixture(scope="module")
    def second_card():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CUDA_VISIBLE_DEVICES", "1")
            yield

    @pytest.fixture
    def briefly(monkeypatch): monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")

    @pytest.mark.requires_cuda(">=9")
    def test_function_scope(briefly): pass

    @pytest.mark.requires_cuda(">=9")
    def test_marker(second_card): pass

    @pytest.mark.parametrize_targets("cuda")
    def test_target(second_card, target): pass

    def test_meets(second_card): hw.meets("cuda('>=9')")

    @pytest.mark.requires_hw("cpu")
    def test_unaffected(second_card): pass
"""


def test_wider_fixture_that_moves_a_test_to_another_model_is_an_error(project):
    project.cuda(H100, T4)
    project.suite(MOVES_THE_MASK)
    project.suite("@pytest.mark.requires_cuda('>=9')\ndef test_later(): pass", name="test_z.py")
    run = project.run()
    assert list(run.outcomes.values()) == ["passed", "error", "error", "failed", "passed", "passed"]
    assert "the fixture second_card set CUDA_VISIBLE_DEVICES='1'" in run.text
    assert "in the shell or in pytest_configure" in run.text
    project.cuda(H100, H100)
    assert set(project.run().outcomes.values()) == {"passed"}


def test_wider_fixture_is_not_about_the_last_tests_device_at_teardown(project):
    project.cuda(T4)
    project.suite("""
        @pytest.fixture(scope="module")
        def reference():
            yield
            assert hw.meets("cpu")

        def test_x(target, reference): pass
    """)
    assert project.run("--hw-targets=cpu,cuda").code == 0
