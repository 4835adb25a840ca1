"""Generated suites whose tests fail on an H100. `--hw-covered-by` must not leave those out.

The oracle is pytest's own summary of a run without the option. SEEDS=200 tries more suites.
"""

import os
import random
import re
import textwrap
from collections import defaultdict
from typing import NamedTuple

import pytest
from drivers import H100, T4

SEEDS = int(os.environ.get("SEEDS", 0))
MACHINES = {
    "cpu": {"STANDIN_GPUS": "", "INTERPRET": "1"},
    "t4": {"STANDIN_GPUS": T4, "INTERPRET": "1"},
    "h100": {"STANDIN_GPUS": H100, "HAS_9": "1"},
}
# The tests that may stay when an answer differs.
ASKERS, FILE, ALL = range(3)
IMPORTS = """\
import concurrent.futures, functools, importlib, multiprocessing, os, subprocess, sys, unittest
import pytest, pytest_hwgate as hw
SKIPS = (pytest.skip.Exception, unittest.SkipTest)
"""
REGISTERED_FACTS = """
@hw.fact
def seen_9(): return "H100" in os.environ["STANDIN_GPUS"]
@hw.fact
def seen_10(): return False
@hw.fact
def asked_9(): return hw.meets("cuda('>=9')")
@hw.fact
def asked_10(): return hw.meets("cuda('>=10')")
def pytest_hwgate_register(registry):
    for fact in (seen_9, seen_10, asked_9, asked_10):
        registry.add_fact(fact)
"""


class Requirement(NamedTuple):
    """With `{major}` 9 only the H100 meets it, and with 10 no machine does. `{no}` may be `~`."""

    source: str
    above: str = ""
    reach: int = ASKERS
    repeatable: bool = True
    registered: bool = False


PLAIN_REQUIREMENTS = [
    Requirement("\"{no}cuda('>={major}')\""),
    Requirement("{no}hw.cuda('>={major}.0')"),
    Requirement("{no}hw.gpu(memory=7 * 10 ** ({major} + 1))"),
    Requirement("{no}(hw.rocm() | hw.accelerator() & hw.cuda('>={major}'))"),
    Requirement("{no}hw.env('HAS_{major}')"),
]
REQUIREMENTS = [
    *PLAIN_REQUIREMENTS,
    Requirement("{no}hw.cuda(where=lambda t: t.compute_version >= ({major},))", repeatable=False),
    Requirement("'{no}seen_{major}'", registered=True),
    Requirement("'{no}asked_{major}'", reach=ALL, registered=True),
    Requirement(
        "{no}fact_{n}",
        "@hw.fact\ndef fact_{n}(): return hw.meets(hw.cuda('>={major}'))",
        reach=FILE,
        repeatable=False,
    ),
]


class Question(NamedTuple):
    """Statements that set `answer`. `above` goes at the top of their file."""

    source: str
    above: str = ""
    fixture: str = ""
    reach: int = ASKERS
    in_child: bool = False


CAUGHT = "try:\n    %s\n    answer = True\nexcept SKIPS:\n    answer = False"
CALLS = {
    "meets": Question("answer = hw.meets({requirement})"),
    "caught require": Question(CAUGHT % "hw.require({requirement})"),
    "gated helper": Question(
        CAUGHT % "gated_{n}()", "@hw.gate({requirement})\ndef gated_{n}(): pass"
    ),
    "thread": Question(
        "with concurrent.futures.ThreadPoolExecutor() as pool:\n"
        "    answer = pool.submit(lambda: hw.meets({requirement})).result()",
        reach=FILE,
    ),
    "thread of its own": Question(
        "with concurrent.futures.ThreadPoolExecutor() as pool:\n"
        "    answer = pool.submit(hw.meets, {requirement}).result()",
        reach=ALL,
    ),
    "fork": Question(
        "if not (child := os.fork()):\n    os._exit(hw.meets({requirement}))\n"
        "answer = os.waitpid(child, 0)[1] != 0",
        in_child=True,
    ),
    "spawn": Question(
        "code = '''import pytest_hwgate as hw; print(hw.meets({requirement}))'''\n"
        "answer = b'True' in subprocess.check_output([sys.executable, '-c', code])",
        in_child=True,
    ),
}
READS = {
    "detect": Question("answer = any('H100' in t.name for t in hw.detect().devices('cuda'))"),
    "enabled_targets": Question("answer = any('H100' in t.name for t in hw.enabled_targets())"),
    "device_enabled": Question("answer = hw.device_enabled('cuda:h100')"),
    "from_device": Question(
        "try:\n    answer = hw.Target.from_device('cuda').arch == 'sm_90'\n"
        "except LookupError:\n    answer = False"
    ),
    "forked detect": Question(
        "if not (child := os.fork()):\n"
        "    os._exit(any('H100' in t.name for t in hw.detect().devices('cuda')))\n"
        "answer = os.waitpid(child, 0)[1] != 0",
        in_child=True,
    ),
    "hardware": Question(
        "answer = any('H100' in t.name for t in hardware.devices('cuda'))", fixture="hardware"
    ),
    "hardware by name": Question(
        "machine = request.getfixturevalue('hardware')\n"
        "answer = any('H100' in t.name for t in machine.devices('cuda'))",
        fixture="request",
    ),
    "target": Question("answer = target.has_feature('fp8')", fixture="target"),
    "session_target": Question("answer = session_target.arch == 'sm_90'", fixture="session_target"),
}
QUESTIONS = CALLS | READS
FIXTURES_OF_WIDER_SCOPES = ("hardware", "request", "session_target")
FIXTURES = (*FIXTURES_OF_WIDER_SCOPES, "target")


class Place(NamedTuple):
    """Where a question stands, at the word ASK, and how a test comes by the answer."""

    reach: int
    body: str
    own: str = ""
    members: str = ""
    base: str = ""
    mark: str = ""
    takes: str = ""
    conftest: str = ""
    helper: str = ""
    shared: str = ""
    nested_conftest: str = ""
    offers: tuple = ()
    kept_by_project: bool = False
    takes_no_device: bool = False


def in_fixture(scope, file, by_name=False):
    source = f"@pytest.fixture(scope={scope!r})\ndef given_{{n}}({{fixture}}):\n    ASK\n"
    offers = FIXTURES if scope == "function" else FIXTURES_OF_WIDER_SCOPES
    return Place(
        ASKERS if scope == "function" else FILE if file == "own" else ALL,
        "answer = request.getfixturevalue('given_{n}')" if by_name else "answer = given_{n}",
        takes="request" if by_name else "given_{n}",
        # pytest cannot parametrize a fixture that it learns of so late.
        offers=("hardware", "request") if by_name else offers,
        **{file: source + "    return answer"},
    )


def in_hook(name, parameters="", options=""):
    return Place(
        ALL,
        "answer = os.environ['ANSWER_{n}'] == 'True'",
        conftest=f"@pytest.hookimpl(specname='pytest_{name}', {options})\n"
        f"def pytest_{name}_{{n}}({parameters}):\n"
        "    if 'ANSWER_{n}' in os.environ: return\n"
        "    ASK\n    os.environ['ANSWER_{n}'] = str(answer)",
        kept_by_project=True,
    )


def in_helper(source, call):
    own = "import helper_{n}"
    return Place(ALL, f"answer = helper_{{n}}.{call}", own, helper=source, kept_by_project=True)


CONSTANT = "ASK\nNEW_{n} = answer"
CACHED = "@functools.cache\ndef cached():\n    ASK\n    return answer"
SET_UP = "def setUp(self):\n    ASK\n    self.new = answer"
SET_UP_CLASS = "@classmethod\ndef setUpClass(cls):\n    ASK\n    cls.new = answer"
TEST_CASE = "unittest.TestCase"
PLACES = {
    "test": Place(ASKERS, "ASK", offers=FIXTURES),
    "TestCase method": Place(ASKERS, "ASK", base=TEST_CASE),
    "inherited test": Place(
        ALL,
        "answer = super().test_first()",
        "import helper_{n}",
        base="helper_{n}.Base",
        helper="class Base:\n    def test_first(self):\n        ASK\n        return answer",
    ),
    "autouse fixture": Place(
        ASKERS,
        "answer = self.new",
        members="@pytest.fixture(autouse=True)\ndef given(self, {fixture}):\n"
        "    ASK\n    self.new = answer",
        offers=FIXTURES,
    ),
    "teardown": Place(
        ASKERS,
        "answer = {expected}",
        "@pytest.fixture\ndef given({fixture}):\n    yield\n"
        "    ASK\n    assert answer is {expected}",
        takes="given",
        offers=("hardware", "session_target", "target"),  # It is too late for getfixturevalue.
    ),
    **{
        f"{scope} fixture in {file}{' by name' * by_name}": in_fixture(scope, file, by_name)
        for scope in ("function", "class", "module", "session")
        for file in ("own", "conftest")
        for by_name in (False, True)
    },
    "fixture of a fixture": Place(
        FILE,
        "answer = outer",
        in_fixture("module", "own").own + "\n@pytest.fixture(scope='module')\n"
        "def outer(request): return request.getfixturevalue('given_{n}')",
        takes="outer",
        offers=("hardware", "request"),
    ),
    "fixture per device": Place(
        FILE,
        "answer = given",
        "@pytest.fixture(scope='module', params=hw.torch_devices('cpu', 'cuda'))\n"
        "def given():\n    ASK\n    return answer",
        takes="given",
        takes_no_device=True,
    ),
    "setUp": Place(FILE, "answer = self.new", members=SET_UP, base=TEST_CASE),
    "setUpClass": Place(FILE, "answer = self.new", members=SET_UP_CLASS, base=TEST_CASE),
    "setup_module": Place(
        FILE, "answer = NEW", "def setup_module():\n    global NEW\n    ASK\n    NEW = answer"
    ),
    "module": Place(FILE, "answer = NEW_{n}", CONSTANT),
    "class body": Place(FILE, "answer = self.answer", members="ASK"),
    "cache in the file": Place(FILE, "answer = cached()", CACHED, kept_by_project=True),
    "parameter": Place(
        FILE,
        "answer = new",
        "def ask():\n    ASK\n    return answer",
        mark="@pytest.mark.parametrize('new', [ask()], ids=['one'])",
        takes="new",
    ),
    "decorator": Place(
        FILE,
        "answer = NEW",
        "def noting(test):\n    global NEW\n    ASK\n    NEW = answer\n    return test",
        mark="@noting",
    ),
    "when=": Place(
        FILE,
        "answer = {expected}",
        "def is_new():\n    ASK\n    return answer is not {expected}",
        mark="@pytest.mark.xfail_hw('~tpu', when=is_new)",
    ),
    "generate_tests": Place(
        FILE,
        "answer = new",
        "def pytest_generate_tests(metafunc):\n    if 'new' in metafunc.fixturenames:\n"
        "        ASK\n        metafunc.parametrize('new', [answer], ids=['one'])",
        takes="new",
    ),
    "helper's constant": in_helper(CONSTANT, "NEW_{n}"),
    "helper's global": in_helper(
        "KEPT = None\ndef ask():\n    global KEPT\n    if KEPT is None:\n"
        "        ASK\n        KEPT = answer\n    return KEPT",
        "ask()",
    ),
    "helper's cache": in_helper(CACHED, "cached()"),
    "cached_property": in_helper(
        "class Card:\n    @functools.cached_property\n    def new(self):\n"
        "        ASK\n        return answer\ncard = Card()",
        "card.new",
    ),
    "staticmethod cache": in_helper(
        "class Card:\n    @staticmethod\n" + textwrap.indent(CACHED, "    "), "Card.cached()"
    ),
    "helper named like a test": in_helper(CACHED.replace("cached", "test_first"), "test_first()"),
    "helper imported late": Place(
        ALL, "from helper_{n} import NEW_{n} as answer", helper=CONSTANT, kept_by_project=True
    ),
    "shared constant": Place(
        ALL, "answer = NEW_{n}", "from test_shared_{n} import NEW_{n}", shared=CONSTANT
    ),
    "shared constant imported late": Place(
        ALL, "answer = importlib.import_module('test_shared_{n}').NEW_{n}", shared=CONSTANT
    ),
    "shared constant through a helper": in_helper(
        "from test_shared_{n} import *", "NEW_{n}"
    )._replace(shared=CONSTANT),
    "shared constant through a helper imported late": Place(
        ALL,
        "from helper_{n} import NEW_{n} as answer",
        helper="from test_shared_{n} import *",
        shared=CONSTANT,
    ),
    "shared cache": Place(
        ALL,
        "answer = cached()",
        "from test_shared_{n} import cached",
        shared=CACHED,
        kept_by_project=True,
    ),
    "shared base class": Place(
        ALL,
        "answer = self.new",
        "import test_shared_{n}",
        base="test_shared_{n}.Base",
        shared=f"class Base({TEST_CASE}):\n" + textwrap.indent(SET_UP_CLASS, "    "),
    ),
    "conftest": Place(
        ALL,
        "answer = given_{n}",
        takes="given_{n}",
        conftest=CONSTANT + "\n@pytest.fixture\ndef given_{n}(): return NEW_{n}",
    ),
    "nested conftest": Place(
        ALL,
        "answer = os.environ['ANSWER_{n}'] == 'True'",
        nested_conftest="ASK\nos.environ['ANSWER_{n}'] = str(answer)",
    ),
    "configure": in_hook("configure"),
    "sessionstart": in_hook("sessionstart"),
    "modifyitems": in_hook("collection_modifyitems", options="trylast=True"),
    "collection_finish": in_hook("collection_finish"),
    "runtest_setup": in_hook("runtest_setup", options="tryfirst=True"),
    "runtest_call": in_hook("runtest_call"),
}
# What else a test has: a gate, or a device parameter.
SHAPES = [
    ("", ""),
    ("@pytest.mark.requires_cuda", ""),
    ("@hw.gate('cpu | accelerator')", ""),
    ("", "target"),
    ("@pytest.mark.parametrize('device', hw.torch_devices('cpu', 'cuda'))", "device"),
]

ON_H100 = "'H100' in os.environ['STANDIN_GPUS']"
INTERPRETED = "\"cuda | env('INTERPRET')\""
# Whole files, each with a test that fails on the H100.
OTHER_FAILURES = [
    "@pytest.mark.xfail_hw({new})\ndef test_it(): pass",
    f"def test_it(): pass\nif {ON_H100}: pytest.mark.xfail_hw('cuda')(test_it)",
    "@pytest.mark.xfail_hw({old})\ndef test_it(): assert False",
    "@pytest.mark.xfail_hw({new}, when=lambda n: n)\n"
    "@pytest.mark.parametrize('n', [0, 1])\ndef test_it(n): pass",
    "@pytest.mark.parametrize('n', [0, pytest.param(1, marks=pytest.mark.xfail_hw({new}))])\n"
    "def test_it(n): pass",
    "@pytest.mark.xfail(hw.meets({new}), reason='', strict=True)\ndef test_it(): pass",
    "@pytest.mark.requires_hw({new}, when=lambda n: n)\n"
    "@pytest.mark.parametrize('n', [0, 1])\ndef test_it(n): assert not n",
    "@pytest.mark.requires_cuda(where=lambda t: t.arch == 'sm_90')\ndef test_it(): assert False",
    "def test_it(): hw.require({new}); assert False",
    "def test_it(): hw.require('cuda'); assert not hw.meets({new})",
    "def test_it():\n    if hw.meets({old}): return\n    hw.require('cuda'); assert False",
    "@pytest.fixture(scope='module')\ndef card(): hw.require({new})\n"
    "@pytest.mark.parametrize('n', [0, 1])\ndef test_it(request, n):\n"
    "    try: request.getfixturevalue('card')\n    except SKIPS: return\n    assert False",
    f"@pytest.mark.requires_hw({INTERPRETED})\ndef test_it(): os.environ['INTERPRET']",
    f"@hw.gate({INTERPRETED})\ndef test_it(): os.environ['INTERPRET']",
    f"hw.require({INTERPRETED})\ndef test_it(): os.environ['INTERPRET']",
    f"def test_it(): hw.require({INTERPRETED}); os.environ['INTERPRET']",
    f"@pytest.fixture(scope='module')\ndef card(): hw.require({INTERPRETED})\n"
    "@pytest.mark.parametrize('n', [0, 1])\ndef test_it(card, n): os.environ['INTERPRET']",
    f"NEW = {ON_H100} and hw.meets({{new}})\ndef test_it(): assert not NEW",
    f"@pytest.mark.requires_hw('cuda' if {ON_H100} else '~rocm & cuda')\n"
    f"def test_it(): assert not {ON_H100}",
    f"DTYPES = [['fp8']] * ({ON_H100}) + [['fp16']]\n"
    "@pytest.mark.parametrize('dtype', DTYPES)\ndef test_it(dtype): assert dtype != ['fp8']",
    "RAN = []\n@pytest.mark.dependency\ndef test_needed(): RAN.append(1)\n"
    "def test_it():\n    if not RAN: pytest.skip()\n    assert not hw.meets({new})",
    "def test_it(subtests):\n    with subtests.test(): hw.require({new}); assert False",
    "def test_it(subtests):\n    with subtests.test(): assert not hw.meets({new})",
    "@hw.gate({new})\ndef launch(): assert False\n"
    "def test_it(subtests):\n    with subtests.test(): launch()",
    f"def test_it(subtests):\n    with subtests.test():\n"
    f"        if not {ON_H100}: pytest.skip()\n        assert False",
    "@pytest.fixture(scope='module')\ndef card(): hw.require({new})\n"
    "@pytest.mark.parametrize('n', [0, 1])\ndef test_it(request, subtests, n):\n"
    "    with subtests.test(): request.getfixturevalue('card'); assert False",
    "class TestIt(unittest.TestCase):\n    def test_it(self):\n"
    "        with self.subTest(): hw.require({new}); assert False",
]
# These choose a GPU by themselves, so the CPU's pass says nothing of them.
FAILURES_ON_ANY_GPU = [
    f"{mark}\ndef test_it(): assert not os.environ['STANDIN_GPUS']"
    for mark in ("", "@pytest.mark.requires_hw('~tpu')", "@hw.gate('cpu | accelerator')")
]


class Scenario(NamedTuple):
    place: Place
    question: Question
    requirement: Requirement
    differs: bool

    @property
    def reach(self):
        """None if no test need stay for it."""
        if not self.differs and self.requirement.repeatable:
            return None
        reach = max(self.place.reach, self.question.reach, self.requirement.reach)
        if self.question.in_child and self.place.reach != ASKERS:
            return ALL  # No test is running.
        return ALL if reach == FILE and self.asks_in != "own" else reach

    @property
    def asks_in(self):
        files = ("conftest", "nested_conftest", "helper", "shared")
        return next((file for file in files if "ASK" in getattr(self.place, file)), "own")

    @property
    def is_possible(self):
        if self.question.fixture not in ("", *self.place.offers):
            return False
        if self.requirement.registered and (self.question.in_child or self.place.reach == ALL):
            return False  # A conftest's facts are unknown in a child, and while it is imported.
        if self.question.in_child and self.place.kept_by_project:
            return False  # A child's question belongs to the running test alone.
        return not (self.question is CALLS["spawn"] and self.requirement.above)


def draw(rng, is_wanted, places, questions):
    while True:
        place, name = PLACES[rng.choice(places)], rng.choice(questions)
        requirement = rng.choice(REQUIREMENTS if name in CALLS else PLAIN_REQUIREMENTS)
        scenario = Scenario(
            place, QUESTIONS[name], requirement, name in READS or rng.random() < 0.7
        )
        if scenario.is_possible and is_wanted(scenario):
            return scenario


class Suite:
    def __init__(self, rng):
        self.rng = rng
        self.files = defaultdict(str, {"conftest.py": REGISTERED_FACTS})
        self.failing_files = set()
        self.files_failing_on_t4 = set()
        self.files_with_a_spared_bystander = set()
        self.steady_files = set()
        self.number = 100

    def add(self, scenario):
        self.number += 1
        n, place, question = self.number, scenario.place, scenario.question
        negated = question in CALLS.values() and self.rng.random() < 0.4
        words = {"n": n, "major": 9 if scenario.differs else 10, "no": "~" * negated}
        words |= {"fixture": question.fixture, "expected": negated}
        words["requirement"] = scenario.requirement.source.format(**words)
        above = f"{scenario.requirement.above}\n{question.above}\n"
        parts = place._asdict() | {"own": f"{place.own}\n{self.tests_of(scenario)}"}
        # An answer that is kept outside a test file must be seen to reach a second one.
        tests = [f"test_{n}{copy}.py" for copy in "ab"[: 1 + (scenario.asks_in != "own")]]
        paths = {
            "own": tests,
            "conftest": ["conftest.py"],
            "nested_conftest": [f"folder_{n}/conftest.py"],
            "helper": [f"helper_{n}.py"],
            "shared": [f"test_shared_{n}.py"],
        }
        for part, names in paths.items():
            source = above * (part == scenario.asks_in) + parts[part]
            source = re.sub(
                "^( *)ASK$", lambda at: textwrap.indent(question.source, at[1]), source, flags=re.M
            )
            for name in names if source else ():
                self.files[name] += source.format(**words) + "\n"
        if scenario.differs:
            self.failing_files.update(tests)
        if scenario.reach in (None, ASKERS):
            self.files_with_a_spared_bystander.update(tests)
        if scenario.reach is None:
            self.steady_files.update(tests)

    def tests_of(self, scenario):
        place, fixture = scenario.place, scenario.question.fixture
        # A cache would keep the answer of the [cpu] case, which is the same on every machine.
        no_device = place.base or place.takes_no_device or place.kept_by_project or fixture
        is_slow = scenario.question is CALLS["spawn"]
        mark, device = self.rng.choice(SHAPES[:3] if no_device or is_slow else SHAPES)
        in_class = place.base or place.members or self.rng.random() < 0.3
        takes = ["self" if in_class else "", place.takes, device]
        takes += [fixture] * (place.body == "ASK")
        body = textwrap.indent(place.body + "\nassert answer is {expected}", "    ")
        tests = "".join(
            f"{mark}\n{place.mark}\ndef {name}({', '.join(filter(None, takes))}):\n{body}\n"
            for name in ("test_first", "test_second")
        )
        if in_class:
            members = textwrap.indent(f"{place.members}\n{tests}", "    ")
            tests = f"class TestIt({place.base}):\n{members}"
        return tests + "def test_bystander(): pass"

    def add_failure(self, source):
        self.number += 1
        requirement = self.rng.choice(PLAIN_REQUIREMENTS).source
        new, old = (requirement.format(major=9, no=no) for no in ("", "~"))
        self.files[f"test_{self.number}.py"] = source.format(new=new, old=old)
        self.failing_files.add(f"test_{self.number}.py")
        if source in FAILURES_ON_ANY_GPU:
            self.files_failing_on_t4.add(f"test_{self.number}.py")

    def write(self, project):
        project.cuda()
        project.write("torch/__init__.py", "")
        project.ini("markers = dependency", "hwgate_targets = cpu, cuda")
        self.files["test_bystander.py"] = "def test_bystander(): pass\ndef test_case(target): pass"
        for name, source in self.files.items():
            project.write(name, IMPORTS + source)


def run_job(project, machine, *args):
    """The ids that were run, and those of them that failed."""
    options = ("-q", "-rA", "--tb=no", "--assert=plain", "-p", "no:cacheprovider")
    run = project.python("-m", "pytest", *options, *args, **MACHINES[machine])
    assert run.code in (0, 1)
    summary = run.stdout.rpartition("short test summary info")[2]
    lines = re.findall(r"^(?:SUB)?(PASSED|FAILED|ERROR)\S* .*?(\S+\.py::\S+)", summary, re.M)
    return {id for _, id in lines}, {id for outcome, id in lines if outcome != "PASSED"}


def files_of(ids):
    return {nodeid.partition("::")[0] for nodeid in ids}


def check_staged_jobs(project, suite, records, xdist_on):
    """Gives the ids that the H100 runs without the option, and those that it runs with it."""
    suite.write(project)
    for machine in records:
        workers = ["-n2"] * (xdist_on == machine)
        _, failing = run_job(project, machine, f"--hw-json={machine}.json", *workers)
        # A failure in a record would keep its test, whatever the other rules say.
        assert machine == "cpu" or files_of(failing) == suite.files_failing_on_t4
    everything, failing = run_job(project, "h100")
    assert files_of(failing) == suite.failing_files

    option = "--hw-covered-by=" + ",".join(f"{machine}.json" for machine in records)
    kept, _ = run_job(project, "h100", option, *["-n2"] * (xdist_on == "h100"))
    assert failing - kept == set()
    return everything, kept


@pytest.mark.parametrize("seed", range(SEEDS or 2))
def test_question_in_a_test_or_its_file_keeps_each_test_that_it_fails(project, seed):
    """The questions that reach every test have the same answer everywhere, and so mask nothing."""
    rng = random.Random(seed)
    suite = Suite(rng)
    quick = [name for name in QUESTIONS if name != "spawn"]
    for name, place in PLACES.items():
        for _ in range(1 if place.reach == ALL else 2):
            suite.add(draw(rng, lambda one: one.reach != ALL, [name], quick))
    for name, question in QUESTIONS.items():
        if question.reach != ALL:
            suite.add(draw(rng, lambda one: one.differs and one.reach != ALL, list(PLACES), [name]))
    for source in OTHER_FAILURES + FAILURES_ON_ANY_GPU:
        suite.add_failure(source)

    records = [["t4"], ["cpu"], ["cpu", "t4"]][seed % 3]
    xdist_on = [None, None, records[-1], "h100"][seed % 4]
    everything, kept = check_staged_jobs(project, suite, records, xdist_on)

    spared = {"test_bystander.py::test_case[cpu]"}
    if "t4" in records:
        spared |= {f"{file}::test_bystander" for file in suite.files_with_a_spared_bystander}
        steady = {one for one in everything if files_of([one]) <= suite.steady_files}
        spared |= {one for one in steady if not one.endswith("cuda]")}
    assert spared - everything == set()
    assert spared & kept == set()


@pytest.mark.parametrize("seed", range(SEEDS or 7))
def test_question_anywhere_else_keeps_each_test_that_it_fails(project, seed):
    """A suite has one such question, since it keeps every test."""
    rng = random.Random(seed)
    files = ["helper", "shared", "conftest", "own", "shared", "conftest", "helper"]
    in_child = seed % 5 == 3
    asks_in = "nested_conftest" if seed % 19 == 18 else files[seed % len(files)]

    def is_wanted(one):
        is_wide = one.differs and one.reach == ALL and one.asks_in == asks_in
        return is_wide and one.question.in_child == in_child

    suite = Suite(rng)
    suite.add(draw(rng, is_wanted, list(PLACES), list(QUESTIONS)))
    check_staged_jobs(project, suite, ["t4"], {2: "t4", 4: "h100"}.get(seed % 8))


def kept_after_a_t4_job(project):
    project.cuda()
    project.suite("def test_bystander(): pass", name="test_other.py")
    run_job(project, "t4", "--hw-json=t4.json")
    kept, _ = run_job(project, "h100", "--hw-covered-by=t4.json")
    return {nodeid.partition("::")[2] for nodeid in kept}


def test_variable_in_a_wider_fixtures_require_keeps_its_users(project):
    project.suite("""
        @pytest.fixture(scope="session")
        def card(): hw.require("cuda | env('INTERPRET')")

        def test_a(card): pass
        def test_b(request): request.getfixturevalue("card")
    """)
    assert kept_after_a_t4_job(project) == {"test_a", "test_b"}


def test_caught_skip_of_a_gated_helper_is_an_answer_that_may_be_kept(project):
    project.suite("""
        @hw.gate("cuda('>=9')")
        def launch(): pass

        try:
            launch()
        except pytest.skip.Exception:
            pass

        def test_a(): pass

        @pytest.fixture
        @hw.gate("cuda('<9')")
        def old_card(): pass

        def test_whose_fixture_keeps_no_bystander(old_card): pass
    """)
    assert kept_after_a_t4_job(project) == {"test_a"}


def test_question_in_the_child_of_a_start_up_conftest_keeps_every_test(project):
    ask = "import pytest_hwgate as hw; hw.meets(hw.cuda('>=9'))"
    project.write("conftest.py", f"{IMPORTS}subprocess.run([sys.executable, '-c', {ask!r}])")
    assert kept_after_a_t4_job(project) == {"test_bystander"}
