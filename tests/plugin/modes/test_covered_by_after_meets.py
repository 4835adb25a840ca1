"""Which tests a `hw.meets` keeps under --hw-covered-by follows from where the call stands."""

import re

import pytest
from drivers import need_linux
from records import entries, on_t4_then_h100

ASK = """hw.meets("cuda('>=9')")"""
KEEPERS = {
    "global": f"""
        _answer = None
        def hopper():
            global _answer
            _answer = {ASK} if _answer is None else _answer
    """,
    "cached_property": f"""
        import functools
        class Card:
            @functools.cached_property
            def is_hopper(self): return {ASK}
        card = Card()
        def hopper(): card.is_hopper
    """,
    "staticmethod": f"""
        import functools
        class Card:
            @staticmethod
            @functools.cache
            def is_hopper(): return {ASK}
        hopper = Card.is_hopper
    """,
    "caught require": """
        try:
            hw.require("cuda('>=9')")
        except pytest.skip.Exception:
            pass
        def hopper(): pass
    """,
    "direct reading": "def hopper(): hw.detect()",
}


@pytest.fixture
def bystander(project):
    project.suite("def test_bystander(): pass", name="test_other.py")


@pytest.mark.parametrize("keeper", KEEPERS)
def test_call_in_a_helper_module_keeps_every_test(project, bystander, keeper):
    project.suite(KEEPERS[keeper], name="helper.py")
    project.suite("from helper import hopper\ndef test_a(): hopper()\ndef test_b(): hopper()")
    left_out, run = on_t4_then_h100(project)
    assert left_out == set()
    assert re.search(r"passed elsewhere: helper.py:\d+ depends on", run.text)
    assert "make it a gate or a function-scoped fixture" in run.text


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_call_elsewhere_in_a_test_file_keeps_that_files_tests(project, bystander, workers):
    project.suite(f"def hopper(): {ASK}\ndef test_a(): hopper()\ndef test_b(): pass")
    project.suite(f"HOPPER = {ASK}\ndef test_c(): pass", name="test_top.py")
    project.suite("def test_top(): pass", name="test_namesake.py")
    assert on_t4_then_h100(project, workers)[0] == {"test_bystander", "test_top"}


@pytest.mark.parametrize(
    "user",
    [
        "from test_a import HOPPER\ndef test_b(): pass",
        "def test_b(): import test_a",
        "def test_b(): import loaded_late",
    ],
)
def test_call_in_a_test_file_that_another_file_names_keeps_every_test(project, bystander, user):
    project.suite(f"HOPPER = {ASK}\ndef test_a(): pass", name="test_a.py")
    project.suite(user, name="test_b.py")
    project.write("loaded_late.py", "import test_a")
    assert on_t4_then_h100(project)[0] == set()


def test_call_in_a_function_scoped_fixture_keeps_the_tests_that_ran_it(project, bystander):
    project.suite(f"@pytest.fixture\ndef block(): return [{ASK} for _ in 'x']", name="conftest.py")
    project.suite("""
        def test_takes_it(block): pass
        def test_asks_for_it(request): request.getfixturevalue("block")
    """)
    assert on_t4_then_h100(project)[0] == {"test_bystander"}


def test_call_in_a_decorated_test_keeps_that_test_alone(project):
    project.suite(f"""
        import functools, unittest
        from parameterized import parameterized

        class TestCase(unittest.TestCase):
            def __init__(self, name):  # As PyTorch's does.
                super().__init__(name)
                method = getattr(self, name, int)
                setattr(self, name, functools.wraps(method)(lambda: method()))

            @parameterized.expand([1])
            def test_expanded(self, n): {ASK}
            def test_plain(self): {ASK}
            def test_other(self): pass
    """)
    assert on_t4_then_h100(project)[0] == {"test_other"}


@pytest.mark.parametrize(
    "fixture",
    [f"(): {ASK}", "(hardware): pass", "(request): request.getfixturevalue('hardware')"],
)
@pytest.mark.parametrize(("file", "left_out"), [("conftest.py", 0), ("test_suite.py", 1)])
def test_wider_fixture_counts_as_the_place_where_it_is_written(
    project, bystander, fixture, file, left_out
):
    definition = f"@pytest.fixture(scope='session')\ndef model{fixture}\n"
    tests = "".join(f"def test_{n}(request): request.getfixturevalue('model')\n" for n in "ab")
    project.suite(definition, name="conftest.py" if file == "conftest.py" else "unused.py")
    project.suite(definition * (file == "test_suite.py") + tests)
    on_t4_then_h100(project)
    assert sum(bool(test.result.covered_by) for test in entries(project)) == left_out


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_call_in_a_child_process_belongs_to_the_running_test(project, bystander, method):
    if method == "fork":
        need_linux()
    project.suite(f"""
        import multiprocessing

        def ask(text): hw.meets(text)

        @pytest.mark.parametrize("text", ["cuda", "cuda('>=9')"])
        def test_x(text):
            child = multiprocessing.get_context({method!r}).Process(target=ask, args=[text])
            child.start()
            child.join()
    """)
    assert on_t4_then_h100(project)[0] == {"test_bystander", "test_x[cuda]"}


def test_call_in_the_child_of_a_wider_fixture_keeps_every_test(project, bystander):
    project.suite(f"""
        import subprocess, sys

        @pytest.fixture(scope="session")
        def built():
            subprocess.run([sys.executable, "-c", {"import pytest_hwgate as hw; " + ASK!r}])

        def test_a(built): pass
        def test_b(built): pass
    """)
    assert on_t4_then_h100(project)[0] == set()


def test_helpers_question_about_a_case_is_asked_again_of_that_device(project, bystander):
    project.write("torch/__init__.py", "")
    project.suite(f"def hopper(): {ASK}", name="helper.py")
    suite = "import helper\n@pytest.mark.parametrize('d', hw.torch_devices({!r}))\n"
    suite += "def test_x(d): helper.hopper()"
    project.suite(suite.format("cpu"))
    assert on_t4_then_h100(project)[0] == {"test_bystander", "test_x[cpu]"}
    project.suite(suite.format("cuda"))
    assert on_t4_then_h100(project)[0] == set()


def test_gates_keep_the_saving_wherever_they_stand(project, bystander):
    project.suite(
        """
        def need_hopper(): hw.require("cuda('>=9')")

        @hw.gate("cuda('<9')")
        def launch(): pass
        """,
        name="helper.py",
    )
    project.suite("hw.require(\"cuda('>=9')\")", name="hopper/conftest.py")
    project.suite("def test_inside(): pass", name="hopper/test_inside.py")
    project.suite("""
        import helper
        def test_hopper(): helper.need_hopper()
        def test_old(): helper.launch()
    """)
    assert on_t4_then_h100(project)[0] == {"test_bystander"}
