"""Generated suites, run once with `hw.gate` and once with `unittest.skipUnless` in its place.

The oracle is a log that the bodies write, and each runner's output. SEEDS=200 tries more suites.
"""

import os
import random
import re
import textwrap
from collections import Counter
from typing import NamedTuple

import pytest
from drivers import T4

SEEDS = int(os.environ.get("SEEDS", 0))
IN_PYTEST = r"^test_suite.py::(?:(?P<cls>\w+)::)?(?P<name>\S+) (?:<- \S+ )?"
IN_UNITTEST = r"(?P<name>\w+) .*?\((?:test_suite|__main__)\.(?P<cls>\w+)"
# The command, and how its output shows a test that passed or failed as expected, and a failure.
RUNNERS = {
    "pytest": (
        ["-m", "pytest", "-v", "--tb=no", "--assert=plain", "-p", "no:cacheprovider"],
        IN_PYTEST + "(?:PASSED|XFAIL)",
        IN_PYTEST + "(?:SUBFAILED|FAILED|ERROR)",
    ),
    "unittest": (
        ["-m", "unittest", "-v", "test_suite"],
        rf"^{IN_UNITTEST}\S*(?:\n(?!.*\(test_suite).*)? \.\.\. (?:ok|expected failure)$",
        f"^(?:ERROR|FAIL): {IN_UNITTEST}",
    ),
    "absltest": (
        ["test_suite.py"],
        r"^\[ +OK \] (?P<cls>\w+)\.(?P<name>\w+)",
        f"^(?:ERROR|FAIL): {IN_UNITTEST}",
    ),
}
HEAD = """
import contextlib, functools, inspect, os, sys, unittest
from unittest import mock

import pytest
from absl.testing import absltest, parameterized
from parameterized import parameterized as expanding

def skip_unless(requirement):
    is_met = requirement in os.environ["MET"].split()

    def decorate(it):
        if isinstance(it, type) and not issubclass(it, unittest.TestCase):
            # The one intended difference: pytest would ignore skipUnless on a plain class.
            it = pytest.mark.skipif(not is_met, reason="unmet")(it)
        return unittest.skipUnless(is_met, "unmet")(it)

    return decorate

if os.environ["GATE"] == "hw":
    from pytest_hwgate import gate
else:
    gate = skip_unless

LOG = open("bodies.log", "w", buffering=1)

def log(label, owner=None, *arguments):
    cls = owner if isinstance(owner, type) else type(owner)
    arguments = [one if isinstance(one, int) else type(one).__name__ for one in arguments]
    print(label, cls.__name__, getattr(owner, "_testMethodName", ""), *arguments, file=LOG)

def load_tests(loader, suite, pattern):
    for tests in suite:
        for test in tests:
            log("collected", test)
    return suite

def without_wraps(function):
    async def awaiting(*args, **kwargs): return await function(*args, **kwargs)
    def calling(*args, **kwargs): return function(*args, **kwargs)
    return awaiting if inspect.iscoroutinefunction(function) else calling

def with_wraps(function):
    return functools.wraps(function)(without_wraps(function))

@pytest.fixture
def anyio_backend(): return "asyncio"
"""
TAIL = "if __name__ == '__main__': absltest.main()"
CUDA = "gate('cuda')"
GATES = [CUDA, CUDA, CUDA, "gate('cpu')", "gate('rocm')"]
TRANSPARENT = ["with_wraps", "mock.patch.dict(os.environ)", "mock.patch('os.getlogin', None)"]
WRAPPERS = [*TRANSPARENT, "without_wraps"]
MARKS = ["pytest.mark.filterwarnings('default')", "pytest.mark.skipif(False, reason='')"]
SKIP = "unittest.skip('always')"
INJECT = "mock.patch('os.getlogin')"
ABSL_CASES = [
    "parameterized.parameters(1, 2)",
    "parameterized.named_parameters(('one', 1), ('two', 2))",
    "parameterized.product(size=[1, 2])",
]
TEST_CASES = ["unittest.TestCase", "parameterized.TestCase", "unittest.IsolatedAsyncioTestCase"]
SHARED_NAMES = ("test_a", "test_b", "test_c")
# How each helper is declared, and how a test calls it. Some have names that look like a test's.
HELPERS = [
    ("", "def testing_{n}(*args):", "testing_{n}()"),
    ("functools.cache", "def helper_{n}(*args):", "helper_{n}()"),
    ("contextlib.contextmanager", "def helper_{n}(*args):", "with helper_{n}(): log('in {n}')"),
    ("staticmethod", "def helper_{n}(*args):", "self.helper_{n}()"),
    ("classmethod", "def helper_{n}(cls):", "self.helper_{n}()"),
    ("with_wraps", "def helper_{n}(self):", "self.helper_{n}()"),
]
WAYS_TO_CALL = [
    *["{call}"] * 3,
    "try:\n    {call}\nexcept (unittest.SkipTest, pytest.skip.Exception):\n    log('caught {n}')",
]


def indented(*parts):
    return textwrap.indent("\n".join(filter(None, parts)) or "pass", "    ")


class Suite:
    def __init__(self, rng):
        self.rng = rng
        self.parts = [HEAD]
        self.count = 0

    def number(self):
        self.count += 1
        return self.count

    def some(self, choices, *counts):
        return self.rng.choices(choices, k=self.rng.choice(counts))

    def stack(self, *others, gates=(0, 1, 1, 2)):
        """Decorators from top to bottom."""
        stack = [*filter(None, others), *self.some(GATES, *gates)]
        return self.rng.sample(stack, len(stack))

    def define(self, stack, header, *body):
        return "\n".join([*(f"@{one}" for one in stack), header, indented(*body)])

    def rarely(self, text, chance=0.1):
        return text if self.rng.random() < chance else ""

    def call_of_helper(self, members):
        """Adds a helper to the module or to `members`."""
        n = self.number()
        decorator, header, call = self.rng.choice(HELPERS if members is not None else HELPERS[:3])
        body = [f"log('helper {n}')", "yield" * ("contextmanager" in decorator)]
        header, call = (text.format(n=n) for text in (header, call))
        source = self.define(self.stack(decorator, gates=(1, 1, 2)), header, *body)
        (members if "self." in call else self.parts).append(source)
        return self.rng.choice(WAYS_TO_CALL).format(call=call, n=n)

    def test(self, name, members, root, calls_super=False):
        """`members` is None for a function. `root` is the TestCase that it will belong to."""
        rng, n = self.rng, self.number()
        is_async = name.endswith("async")
        is_shared = name in SHARED_NAMES or is_async
        others = [*self.some(WRAPPERS + MARKS, 0, 0, 1, 2, 3), self.rarely(SKIP, 0.05)]
        if root and not is_shared and "without_wraps" not in others:  # That would hide the flag.
            others.append(self.rarely("unittest.expectedFailure", 0.3))
        owner, top, named = "self" * (members is not None), [], []
        sort = "" if is_shared else rng.choice(["", "cases", "cases", "static", "injected"])
        if sort == "static" and owner:
            binding, owner = rng.choice([("staticmethod", ""), ("classmethod", "cls")])
            top = self.stack(binding, gates=(0, 1))
        elif sort == "injected":
            others += [INJECT] * rng.choice([1, 2])
        elif sort == "cases" and root == "parameterized.TestCase":
            top = self.stack(rng.choice(ABSL_CASES), gates=(0, 1, 2))
        elif sort == "cases" and root:
            top = ["expanding.expand([(1,), (2,)])"]
        elif sort == "cases":
            others = [one for one in others if one != "without_wraps"]
            others.append("pytest.mark.parametrize('size', [1, 2])")
            named = ["size"]
        if is_async and not root:
            top = ["pytest.mark.anyio"]

        body = [f"log('test {n}', {owner or None}, *args, *kwargs.values(), {', '.join(named)})"]
        if calls_super:
            body += [f"if hasattr(super(), {name!r}): {'await ' * is_async}super().{name}()"]
        if rng.random() < 0.25:
            call = self.call_of_helper(members if owner == "self" else None)
            in_subtest = root and owner == "self" and rng.random() < 0.3
            body += [f"with self.subTest():\n{indented(call)}" if in_subtest else call]
        body += [f"log('end of {n}', {owner or None})"]
        body += ["assert False"] * ("unittest.expectedFailure" in others)
        parameters = ", ".join(filter(None, [owner, *named, "*args", "**kwargs"]))
        header = f"{'async ' * is_async}def {name}({parameters}):"
        return self.define(top + self.stack(*others), header, *body)

    def set_up(self, root, above_class):
        n = self.number()
        name, binding = self.rng.choice(
            [("setUp", ""), ("setUpClass", "classmethod"), ("tearDown", "")]
            if root
            else [("setup_method", ""), ("setup_class", "classmethod"), ("teardown_method", "")]
        )
        stack = self.stack(binding, gates=(0, 0, 0, 1))
        body = [f"log('around {n}{' on a card' * (CUDA in stack + above_class)}', self)"]
        body += [self.rarely(f"if hasattr(super(), {name!r}): super().{name}()", 0.6)]
        return self.define(stack, f"def {name}(self):", *body)

    def add_family(self, root):
        """A few classes that derive from each other. With no root they are pytest's plain ones."""
        rng, family = self.rng, {}
        names = [*SHARED_NAMES, *["test_async"] * (root in ("", TEST_CASES[2]))]
        for place in range(rng.randint(2, 5)):
            is_mixin = place < 2 and rng.random() < 0.5
            parents = [one for one in family if not is_mixin or one.startswith("Mixin")]
            parents = rng.sample(parents, min(len(parents), rng.choice([0, 1, 1, 2])))
            # The latest first, since a class must come before its own bases.
            parents.sort(key=list(family).index, reverse=True)
            inherited = {name: parent for parent in parents for name in family[parent]}
            members, own = [], rng.sample(names, rng.randint(0, 3))
            for name in own:
                if name in inherited and rng.random() < 0.4:
                    members.append(f"{name} = {rng.choice(GATES[2:])}({inherited[name]}.{name})")
                else:
                    members.append(self.test(name, members, root, rng.random() < 0.5))
            for _ in range(0 if is_mixin else rng.randint(0, 2)):
                members.append(self.test(f"test_{self.number()}", members, root))
            name = f"{'Mixin' if is_mixin else 'Test'}{self.number()}"
            bases = ", ".join(parents + [root] * (bool(root) and not is_mixin))
            others = [self.rarely(TRANSPARENT[2]), self.rarely(MARKS[0]), self.rarely(SKIP, 0.03)]
            stack = self.stack(*others, gates=(0, 0, 0, 1, 1, 2))
            members += [self.set_up(root, stack) for _ in range(rng.choice([0, 1, 2]))]
            self.parts.append(self.define(stack, f"class {name}({bases}):", *members))
            family[name] = [*inherited, *own]

    def add_class_of_cases(self):
        members = []
        members.append(self.test("test_a", members, "parameterized.TestCase"))
        stack = self.stack(self.rng.choice(ABSL_CASES))
        header = f"class Test{self.number()}(parameterized.TestCase):"
        self.parts.append(self.define(stack, header, *members))

    def add_user_of_fixture(self):
        n = self.number()
        name, scope = (
            self.rng.choice(["test_data", "data"]),
            self.rng.choice(["function", "module"]),
        )
        stack = [f"pytest.fixture(scope={scope!r})", *self.stack(gates=(1, 2))]
        body = [f"log('helper {n}')", f"{self.rng.choice(['yield', 'return'])} {n}"]
        prefix = self.rarely("async ", 0.7) * (scope == "function")
        self.parts.append(self.define(stack, f"{prefix}def {name}_{n}():", *body))
        for user in "ab":
            header = f"{prefix}def test_{n}{user}({name}_{n}):"
            body = f"log('test {n}{user}', None, {name}_{n})"
            self.parts.append(self.define(["pytest.mark.anyio"] * bool(prefix), header, body))


def generated(seed):
    suite = Suite(random.Random(seed))
    for _ in range(6):
        for root in (*TEST_CASES, ""):
            suite.add_family(root)
        for name in ("", "", "_async"):
            suite.parts.append(suite.test(f"test_{suite.number()}{name}", None, ""))
        suite.add_class_of_cases()
        suite.add_user_of_fixture()
    return "\n\n".join([*suite.parts, TAIL])


class Result(NamedTuple):
    code: int
    ids: list
    bodies: Counter
    set_ups: Counter
    passed: set
    failed: set


def found_in(output, pattern):
    return {(found["cls"], found["name"]) for found in re.finditer(pattern, output, re.M)}


def run_suite(project, runner, gate, met=""):
    command, passed, failed = RUNNERS[runner]
    run = project.python(*command, GATE=gate, MET=met)
    lines = (project.path / "bodies.log").read_text().splitlines()
    ids = [line for line in lines if line.startswith("collected")]
    set_ups = Counter(line for line in lines if line.startswith("around"))
    bodies = Counter(lines) - Counter(ids) - set_ups
    outcomes = (found_in(run.text, pattern) for pattern in (passed, failed))
    return Result(run.code, ids or list(run.outcomes), bodies, set_ups, *outcomes)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("seed", range(SEEDS or 1))
def test_a_gate_runs_the_bodies_that_skip_unless_runs(project, seed, runner):
    project.enable("anyio")
    project.write("test_suite.py", generated(seed))
    ungated = run_suite(project, runner, "skipUnless", met="cpu cuda rocm")
    with_card = run_suite(project, runner, "skipUnless", met="cpu cuda")
    without_card = run_suite(project, runner, "skipUnless", met="cpu")
    assert ungated.code == 0, "the generator is at fault"

    project.cuda(T4)
    gated = run_suite(project, runner, "hw")
    assert gated.ids == ungated.ids
    assert gated.bodies == with_card.bodies
    assert gated.code == 0
    # pytest sets nothing up for a test that a mark skips.
    assert gated.set_ups <= with_card.set_ups
    assert gated.set_ups == with_card.set_ups or runner == "pytest"

    project.cuda(T4, driver=999)
    broken = run_suite(project, runner, "hw")
    assert broken.code == 1
    assert broken.ids == ungated.ids
    assert broken.bodies - without_card.bodies == Counter()
    assert [line for line in broken.set_ups if "on a card" in line] == []
    covered = with_card.passed - without_card.passed
    assert covered
    hidden = {
        test for test in covered - broken.failed if (test[0], "setUpClass") not in broken.failed
    }
    assert hidden == set()


def test_gated_set_up_function_gets_the_argument_that_it_takes(project):
    project.suite("""
        @hw.gate("cpu")
        def setup_module(module): pass

        class TestPlain:
            @classmethod
            @hw.gate("cpu")
            def setup_class(cls): pass

            @hw.gate("cpu")
            def setup_method(self): pass

            @hw.gate("cpu")
            def teardown_method(self, method): pass

            def test_it(self): pass
    """)
    assert project.run().code == 0


def test_fault_of_a_gated_helper_is_no_expected_failure(project):
    project.cuda(T4, driver=999)
    project.suite("""
        import unittest

        @hw.gate("cuda")
        def launch(): pass

        class TestKernel(unittest.TestCase):
            @unittest.expectedFailure
            def test_it(self): launch()
    """)
    assert "FAILED (errors=1)" in project.python("-m", "unittest").text


def test_skip_flag_that_pytest_ignores_does_not_hide_a_fault(project):
    project.cuda(T4, driver=999)
    project.suite("""
        import unittest

        @unittest.skip("pytest reads this on a TestCase alone")
        class TestPlain:
            @hw.gate("cuda")
            def test_it(self): pass
    """)
    assert project.run().outcomes == {"TestPlain::test_it": "error"}


def test_skip_of_a_gated_helper_is_no_expected_failure(project):
    project.suite("""
        import unittest

        @hw.gate("cuda")
        def launch(): pass

        class TestKernel(unittest.TestCase):
            @unittest.expectedFailure
            def test_it(self): launch()
    """)
    assert project.run("--hw-json=cpu.json").outcomes == {"TestKernel::test_it": "skipped"}
    assert project.hwgate("merge", "cpu.json").code == 1
