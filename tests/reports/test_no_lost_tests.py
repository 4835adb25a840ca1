"""Generated suites and pipelines, checked against a log that the tests' bodies write."""

import random
from typing import NamedTuple

import pytest
from drivers import H100, T4, gpu
from records import listed

CARDS = {"cpu": "", "t4": T4, "l4": gpu("8.9"), "h100": H100}
MET_ON = {
    "cpu": {"cpu", "t4", "l4", "h100"},
    "~cuda": {"cpu"},
    "cuda": {"t4", "l4", "h100"},
    "cuda('<8')": {"t4"},
    "cuda('>=8.9')": {"l4", "h100"},
    "cuda('>=9') | rocm": {"h100"},
    "cuda('>=10')": set(),
    "rocm": set(),
}
CONFTEST = """
import os, pytest, pytest_hwgate as hw

@pytest.fixture
def log(request):
    def write(part=""):
        with open(os.environ["BODIES"], "a") as file:
            file.write(f"{request.node.nodeid}{part}\\n")
    return write

def pytest_collectstart(collector):
    if collector.name == os.environ.get("KILL_AT"):
        os._exit(9)

def pytest_runtest_setup(item):
    if item.name == os.environ.get("KILL_AT"):
        os._exit(9)
    if item.name == os.environ.get("STOP_AT"):
        pytest.exit("stopped", 0)
"""
MARK = "@pytest.mark.requires_hw({gate!r})\n"
PLAIN = "def {name}(log): log(); assert {passes}"
# The source of each sort of test, and the lines that it logs if all of it runs.
SORTS = {
    "ungated": (PLAIN, [""]),
    "marked": (MARK + PLAIN, [""]),
    "skipped": ("@pytest.mark.skip\n" + MARK + PLAIN, [""]),
    "not run": ("@pytest.mark.xfail_hw({gate!r}, run=False)\n" + MARK + PLAIN, [""]),
    "in body": ("def {name}(log): hw.require({gate!r}); log(); assert {passes}", [""]),
    "in fixture": (
        "@pytest.fixture\ndef for_{name}(): hw.require({gate!r})\n"
        "def {name}(log, for_{name}): log()",
        [""],
    ),
    "parameters": (
        "@pytest.mark.parametrize('n', [pytest.param(0, marks=pytest.mark.requires_hw('cpu')), "
        "pytest.param(1, marks=pytest.mark.requires_hw({gate!r}))])\ndef {name}(log, n): log()",
        ["[0]", "[1]"],
    ),
    "any target": (
        "@pytest.mark.exclude_targets('cpu')\ndef {name}(log, target): log()",
        ["[cuda]"],
    ),
    "named targets": (
        "@pytest.mark.parametrize_targets('cpu', 'cuda')\ndef {name}(log, target): log()",
        ["[cpu]", "[cuda]"],
    ),
    "subtests": (
        "def {name}(log, subtests):\n    for n, gate in enumerate(['cpu', {gate!r}]):\n"
        "        with subtests.test(): hw.require(gate); log(f' {{n}}')",
        [" 0", " 1"],
    ),
}
BRANCH = "def {name}(log): log(' yes' if hw.meets({gate!r}) else ' no'); assert {passes}"
HEADS = (
    *[""] * 4,
    "hw.require({gate!r})",
    "import helper_{helper}",
    "pytest.importorskip('only_on_{machine}')",
    "if not hw.meets({gate!r}): pytest.skip('no', allow_module_level=True)",
)


class Generated(NamedTuple):
    file: str
    name: str
    sort: str
    gate: str
    passes: str = "True"

    @property
    def id(self):
        return f"{self.file}::{self.name}"


def write_suite(project, tests, heads):
    project.write("conftest.py", CONFTEST)
    for file, head in heads.items():
        sources = (
            (BRANCH if test.sort == "branch" else SORTS[test.sort][0]).format(**test._asdict())
            for test in tests
            if test.file == file
        )
        project.suite("\n".join(["import os", head, *sources]), name=file)


def run_job(project, name, machine, *args, **env):
    """The lines that it logged."""
    project.cuda(CARDS[machine])
    project.write(f".{machine}/only_on_{machine}.py", "")
    log = project.write(f"{name}.log", "")
    env |= {"BODIES": str(log), "PYTHONPATH": str(project.path / f".{machine}"), "ON": machine}
    env["PYTHONDONTWRITEBYTECODE"] = "1"  # A file may change twice within a second.
    options = ("-q", "--tb=no", "--assert=plain", f"--hw-json={name}.json")
    project.python("-m", "pytest", *options, *args, **env)
    return set(log.read_text().splitlines())


def merge(project, names, *args):
    run = project.hwgate("merge", "-v", *(f"{name}.json" for name in names), *args)
    return run.code, listed(run.text)


def is_listed(line, gaps):
    nodeid = line.partition(" ")[0]
    file = nodeid.partition("::")[0]
    return bool({nodeid, file, file.partition("/")[0]} & gaps)


@pytest.mark.parametrize("seed", range(6))
def test_merge_is_green_only_if_every_gated_body_ran(project, seed):
    rng = random.Random(seed)
    gates = list(MET_ON)
    for number in range(3):
        project.suite(f"hw.require({rng.choice(gates)!r})", name=f"helper_{number}.py")
        project.suite(f"hw.require({rng.choice(gates)!r})", name=f"dir{number}/conftest.py")
    heads = {
        f"{rng.choice(['', '', '', f'dir{n % 3}/'])}test_{n}.py": rng.choice(HEADS).format(
            gate=rng.choice(gates), helper=n % 3, machine=rng.choice(list(CARDS))
        )
        for n in range(24)
    }
    heads["test_last.py"] = ""
    tests = [
        Generated(file, f"test_{n}", rng.choice(list(SORTS)), rng.choice(gates), str(n % 9 > 0))
        for n, file in enumerate(list(heads) * 6)
    ]
    tests.append(Generated("test_last.py", "test_end", "ungated", "cpu"))
    write_suite(project, tests, heads)

    # Between them the first two jobs select every test, as a real pipeline's do.
    splits = rng.choice([(["-m", "not gpu"], ["-m", "gpu"]), ([], ["--hw-deselect"])])
    logged = set()
    for name, split in zip("ab", splits, strict=True):
        stop = {"STOP_AT": rng.choice(tests).name} if rng.random() < 0.3 else {}
        logged |= run_job(project, name, rng.choice(list(CARDS)), *split, **stop)
    if seed % 3 == 0:
        run_job(project, "c", "cpu", "--hw-as=b200")
    else:
        logged |= run_job(project, "c", rng.choice(list(CARDS)), *["-n2", "-k1"][seed % 3 - 1 :])
    run_job(project, "killed", "t4", KILL_AT=rng.choice(["test_last.py", "test_end"]))

    code, gaps = merge(project, "abc")
    lines = {test.id + part: test for test in tests for part in SORTS[test.sort][1]}
    missed = lines.keys() - logged
    for line in missed:
        test = lines[line]
        is_gated = test.sort != "ungated" or "require" in heads[test.file] or "/" in test.file
        assert is_listed(line, gaps) or not is_gated or test.sort == "skipped", line
    fully_run = {line.partition(" ")[0] for line in logged} - {m.partition(" ")[0] for m in missed}
    assert not gaps & fully_run
    assert code == 1
    assert missed
    assert fully_run
    allowed = [f"--allow={gap}" for gap in sorted(gaps)]
    assert merge(project, "abc", *allowed)[0] == 0
    assert merge(project, "abc", *allowed[1:])[0] == 1
    assert merge(project, [*"abc", "killed"], "--allow=*")[0] == 1


def runnable_lines(test, machines):
    """What the test would log on these machines, if none left it out."""
    for machine in machines:
        is_met = machine in MET_ON[test.gate]
        yield from {
            "ungated": [""],
            "branch": [" yes" if is_met else " no"],
            "parameters": ["[0]", "[1]"][: 1 + is_met],
            "subtests": [" 0", " 1"][: 1 + is_met],
            "any target": ["[cuda]"] * (machine != "cpu"),
            "named targets": ["[cpu]", "[cuda]"][: 1 + (machine != "cpu")],
            "skipped": [],
            "not run": [],
        }.get(test.sort, [""] * is_met)


@pytest.mark.parametrize("seed", range(3))
def test_every_test_that_some_tier_can_run_is_run_or_listed(project, seed):
    rng = random.Random(seed)
    tiers = ["cpu", *sorted(rng.sample(["t4", "l4", "h100"], 2), key=list(CARDS).index)]
    heads = {f"test_{n}.py": "" for n in range(6)}

    def generated(number):
        passes = rng.choice(["True"] * 5 + [f"os.environ['ON'] != {tier!r}" for tier in tiers])
        sort, gate = rng.choice([*SORTS, "branch", *["marked"] * 4]), rng.choice(list(MET_ON))
        return Generated(f"test_{number % 6}.py", f"test_{number}", sort, gate, passes)

    def pipeline(tests, label, witnesses):
        """Each tier is covered by the earlier tiers of the pipeline called `witnesses`."""
        write_suite(project, tests, heads)
        logs = []
        for place, tier in enumerate(tiers):
            records = [f"--hw-covered-by={witnesses}-{earlier}.json" for earlier in tiers[:place]]
            logs.append(run_job(project, f"{label}-{tier}", tier, *records))
        gaps = merge(project, [f"{label}-{tier}" for tier in tiers])[1]
        runnable = {test.id + part for test in tests for part in runnable_lines(test, tiers)}
        return runnable - set().union(*logs), gaps, logs

    tests = [generated(number) for number in range(200)]
    missed, _, logs = pipeline(tests, "main", witnesses="main")
    assert missed == set()
    plain = {test.id for test in tests if (test.sort, test.passes) == ("ungated", "True")}
    assert plain <= logs[0] & logs[1] - logs[2]
    failed = {t.id for t in tests if t.sort == "ungated" and repr(tiers[0]) in t.passes}
    assert failed <= logs[1] & logs[2]

    # A branch: gates, bodies and failures change, and its tiers go by main's records.
    changed = [generated(number) if rng.random() < 0.4 else t for number, t in enumerate(tests)]
    changed += [generated(number) for number in range(200, 230)]
    missed, gaps, logs = pipeline(changed, "branch", witnesses="main")
    unchanged = {test.id for test in set(tests) & set(changed)}
    new_markers = {
        new.id
        for old, new in zip(tests, changed, strict=False)
        if new.sort == "marked" and new.gate != old.gate and old.sort == "marked"
    }
    ran = {line.partition(" ")[0] for log in logs for line in log}
    for line in missed:
        nodeid, _, part = line.partition(" ")
        assert nodeid.partition("[")[0] not in unchanged | new_markers
        # No record can tell of a branch that is newer than it, but the test itself must run.
        assert is_listed(line, gaps) or (part in ("yes", "no") and nodeid in ran), line
