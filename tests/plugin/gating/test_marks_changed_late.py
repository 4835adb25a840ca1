"""A test is judged on the marks that it has at set-up, however they came to be there."""

import itertools
import json
import random

import pytest
from drivers import H100, T4


def test_items_that_anyio_rebuilds_keep_their_gates(project):
    project.enable("anyio")
    project.write(
        "conftest.py",
        """
        import pytest

        def pytest_collection_modifyitems(items):
            for item in items:
                item.add_marker(pytest.mark.anyio)
        """,
    )
    project.suite("""
        @pytest.mark.requires_cuda
        async def test_gated(): pass

        async def test_plain(): pass
    """)
    assert project.run("-k", "not trio").outcomes == {
        "test_gated[asyncio]": "skipped",
        "test_plain[asyncio]": "passed",
    }


def test_mark_that_is_swapped_for_a_gate(project):
    project.ini("markers = legacy")
    project.write(
        "conftest.py",
        """
        import pytest

        def pytest_collection_modifyitems(items):
            items[0].own_markers[0] = pytest.mark.requires_cuda.mark
        """,
    )
    project.suite("""
        @pytest.mark.legacy
        def test_swapped(): pass

        @pytest.mark.requires_rocm
        def test_other(): pass
    """)
    assert project.run().named("skipped") == ["test_swapped", "test_other"]


def test_removed_gate_takes_its_implied_marks_with_it(project):
    project.write(
        "conftest.py", "def pytest_collection_modifyitems(items): del items[0].own_markers[0]"
    )
    assert project.gate("requires_cuda", args=["-m", "not gpu"])[0] == ["passed"]


def test_gates_added_at_set_up_and_during_the_test(project):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_setup(item):
            if item.name == "test_hook":
                item.add_marker(pytest.mark.requires_cuda)
        """,
    )
    project.suite("""
        @pytest.fixture
        def hangs(request): request.applymarker(pytest.mark.xfail_hw("cpu", run=False))

        def test_in_body(request):
            request.applymarker(pytest.mark.xfail_hw("cpu"))
            assert False

        def test_unmet(request):
            request.applymarker(pytest.mark.xfail_hw("cuda"))
            assert False

        def test_not_run(hangs): raise SystemExit
        def test_hook(): pass
    """)
    assert list(project.run().outcomes.values()) == ["xfail", "failed", "xfail", "skipped"]
    assert project.run("-k", "hook").outcomes == {"test_hook": "skipped"}


def test_xfail_whose_condition_is_on_a_broken_runtime_does_not_run(project):
    project.cuda(T4, driver=803)
    project.suite("""
        @pytest.mark.xfail_hw(hw.cuda, run=False)
        def test_hangs(): pass
    """)
    assert project.run().outcomes == {"test_hangs": "error"}
    assert project.run("--hw-broken=skip").outcomes == {"test_hangs": "skipped"}


def test_subclass_replaces_the_targets_of_its_base(project):
    project.suite("""
        @pytest.mark.parametrize_targets("cuda")
        class Base:
            def test_x(self, target): pass

        @pytest.mark.parametrize_targets("cpu")
        @pytest.mark.parametrize_targets("rocm")
        class TestOwn(Base): pass

        class TestInherited(Base): pass
    """)
    assert set(project.run().outcomes) == {
        *("TestOwn::test_x[cpu]", "TestOwn::test_x[rocm]", "TestInherited::test_x[cuda]")
    }


def test_selection_sees_the_gates_of_the_conftest_that_loads_us(project):
    project.write(
        "conftest.py",
        """
        import pytest

        pytest_plugins = ["pytest_hwgate.plugin"]

        def pytest_collection_modifyitems(items):
            items[0].add_marker(pytest.mark.requires_cuda)
        """,
    )
    project.suite("def test_gated(): pass\ndef test_plain(): pass")
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    assert project.run("-m", "gpu").outcomes == {"test_gated": "skipped"}
    assert project.run("-m", "not gpu").outcomes == {"test_plain": "passed"}


# What each requirement comes to on an H100, worked out without the plugin.
TRUTH = {
    "cuda": True,
    "cuda('>=9.0')": True,
    "cuda('sm_100f')": False,
    "rocm": False,
    "~rocm": True,
    "~cuda | rocm": False,
    "gpu(count=2)": False,
    "cuda & module('json')": True,
    "module('not_installed')": False,
    "rocm | env('PATH')": True,
}
# Where a mark can come from. pytest ignores a skipif from the last three, and so must we.
PLACES = [
    *("function", "class", "param", "itemcollected", "swap", "rebuild", "finish", "protocol"),
    *("modifyitems_tryfirst", "modifyitems_plain", "modifyitems_trylast", "modifyitems_wrapper"),
    *("setup_tryfirst", "setup_wrapper", "setup_plain", "fixture", "body"),
]
HOOKS = """
import json, os, pytest

PLAN, TRUTH = json.load(open("plan.json"))

def marks(name, place):
    return [make(*entry[1:]) for entry in PLAN[name]["marks"] if entry[0] == place]

def make(role, text, run):
    if role == "plain":
        return {"skip": pytest.mark.skip, "xfail": pytest.mark.xfail(run=run)}[text]
    if role == "xfail" and os.environ["STYLE"] == "gates":
        return pytest.mark.xfail_hw(text, run=run)
    if role == "xfail":
        return pytest.mark.xfail(TRUTH[text], reason="static", strict=True, run=run)
    if os.environ["STYLE"] == "gates":
        return pytest.mark.requires_hw(text)
    return pytest.mark.skipif(not TRUTH[text], reason="static")

def add(items, place):
    for item in items:
        for mark in marks(item.originalname, place):
            item.add_marker(mark)

def pytest_itemcollected(item): add([item], "itemcollected")

def pytest_collection_finish(session):
    for index, item in enumerate(session.items):
        for mark in marks(item.originalname, "swap"):
            names = [own.name for own in item.own_markers]
            item.own_markers[names.index("placeholder")] = mark.mark
        if marks(item.originalname, "rebuild") and not hasattr(item, "callspec"):
            session.items[index] = pytest.Function.from_parent(item.parent, name=item.name)
            add([session.items[index]], "rebuild")
    add(session.items, "finish")

@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item): add([item], "protocol")

@pytest.fixture(autouse=True)
def late(request):
    add([request.node], "fixture")
    assert PLAN[request.node.originalname]["fails"] != "setup"

def body(request):
    add([request.node], "body")
    assert PLAN[request.node.originalname]["fails"] != "call"
"""
ORDERED_HOOK = """
@pytest.hookimpl({options}, specname="{hook}")
def {hook}_{order}({argument}):
    add({items}, "{name}_{order}")
    {end}
"""


def hook_source(name, order):
    hook, argument, items = {
        "modifyitems": ("pytest_collection_modifyitems", "items", "items"),
        "setup": ("pytest_runtest_setup", "item", "[item]"),
    }[name]
    options = "tryfirst=False" if order == "plain" else f"{order}=True"
    end = "return (yield)" if order == "wrapper" else ""
    return ORDERED_HOOK.format(**locals())


def random_marks(rng):
    # Where a test has both xfail and xfail_hw, its own xfail wins whatever their order.
    roles = ["requires", "requires", rng.choice(["xfail", "xfail", "plain"])]
    for role in rng.choices(roles, k=rng.randint(0, 3)):
        text = rng.choice(["skip", "xfail"] if role == "plain" else list(TRUTH))
        yield [rng.choice(PLACES), role, text, rng.random() < 0.7]


def source_of(name, marks):
    def decorators(place, indent=""):
        count = sum(mark[0] == place for mark in marks)
        return [f"{indent}@marks({name!r}, {place!r})[{index}]" for index in range(count)]

    lines = [*decorators("class"), f"class Test_{name}:", *decorators("function", "    ")]
    lines += ["    @pytest.mark.placeholder" for mark in marks if mark[0] == "swap"]
    if any(mark[0] == "param" for mark in marks):
        values = f"[pytest.param(1, marks=marks({name!r}, 'param')), 2]"
        lines += [f"    @pytest.mark.parametrize('n', {values})"]
        return [*lines, f"    def {name}(self, request, n): body(request)"]
    return [*lines, f"    def {name}(self, request): body(request)"]


@pytest.mark.parametrize("seed", range(6))
def test_a_gate_gives_the_outcome_of_the_skipif_that_means_the_same(project, seed):
    rng = random.Random(seed)
    plan = {
        f"test_{number}": {
            "marks": list(random_marks(rng)),
            "fails": rng.choice(["setup", "call", None, None]),
        }
        for number in range(250)
    }
    if seed == 0:  # No gate is seen during collection, so nothing of ours has loaded by set-up.
        for test in plan.values():
            test["marks"] = [mark for mark in test["marks"] if mark[0] in PLACES[-5:]]
    ordered = [place.split("_") for place in PLACES if "_" in place]
    hooks = [hook_source(*place) for place in rng.sample(ordered, len(ordered))]
    project.cuda(H100)
    project.ini("markers = placeholder")
    project.write("plan.json", json.dumps([plan, TRUTH]))
    project.write("hooks.py", "\n".join([HOOKS, *hooks]))
    tests = itertools.chain.from_iterable(source_of(name, plan[name]["marks"]) for name in plan)
    project.suite("\n".join(["from hooks import marks, body", *tests]))
    # The hooks' plugin loads before ours or after it.
    order = ["-p", "hooks", "-p", "hwgate"] if seed % 2 else ["-p", "hwgate", "-p", "hooks"]
    gates, static = (
        project.run(*order, "--tb=no", STYLE=style, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").outcomes
        for style in ("gates", "static")
    )
    assert gates == static
    assert len(gates) >= 250
    assert {"passed", "failed", "skipped", "error", "xfail"} <= set(gates.values())


def test_gate_swapped_for_an_equal_one_of_another_type_is_read_again(project):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_setup(item):
            item.own_markers[0] = pytest.mark.requires_gpu(count=True).mark
    """,
    )
    outcomes, run = project.gate("requires_gpu(count=1)")
    assert outcomes == ["error"]
    assert "count= must be a whole number" in run.text
