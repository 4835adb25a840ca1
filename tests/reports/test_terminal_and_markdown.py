"""How `hwgate merge` shows its findings: in a terminal and as Markdown."""

import os
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from drivers import H100, T4, gpu
from markdown_it import MarkdownIt
from records import listed, write_record


def test_verdict_then_a_line_per_function_and_a_count_per_reason(project):
    results = {f"t.py::test_many[{n}]": ("skipped", "cuda", "no driver") for n in range(179)}
    results |= {f"t.py::test_few[{n}]": ("skipped", "cuda", "flaky") for n in range(8)}
    write_record(project, "a", results)
    write_record(project, "b", dict.fromkeys(results, ("deselected", "cuda")))
    assert project.hwgate("merge", "a.json", "b.json").text.splitlines()[:11] == [
        "FAILED: 187 of 187 gated tests ran on no machine",
        "",
        "-- Ran on no machine: 187 tests --",
        "179 tests: cuda",
        "  179 skipped on a: no driver",
        "  179 deselected on b",
        "    t.py::test_many (179 cases)",
        "8 tests: cuda",
        "  8 skipped on a: flaky",
        "  8 deselected on b",
        "    t.py::test_few (8 cases)",
    ]
    assert listed(project.hwgate("merge", "-v", "a.json", "b.json").text) == set(results)


def test_function_whose_cases_differ_has_one_line(project):
    cases = {f"t.py::test_x[{n}]": ("skipped", *[f"need{n > 0}"] * 2) for n in range(3)}
    write_record(project, "a", cases)
    assert (
        "3 tests: needTrue (2); needFalse (1)\n  2 skipped on a: needTrue\n"
        "  1 skipped on a: needFalse\n    t.py::test_x (3 cases)\n"
    ) in project.hwgate("merge", "a.json").text


def test_methods_generated_from_one_function_have_one_line_and_are_distinct_tests(project):
    project.suite("""
        import functools

        def test_x(target, size): pass

        class TestGenerated: pass

        for size in ("small", "large"):
            @functools.wraps(test_x)
            def case(target, size=size): hw.require("cpu" if size == "small" else "rocm")
            case.__signature__ = __import__("inspect").signature(lambda target: None)
            setattr(TestGenerated, f"test_x_{size}", staticmethod(case))
        del test_x
    """)
    project.run("--hw-json=a.json")
    text = project.hwgate("merge", "a.json").text
    assert (
        len(re.findall(r"^    test_suite.py::TestGenerated::test_x \(\d+ cases\)$", text, re.M))
        == 1
    )
    gaps = listed(project.hwgate("merge", "-v", "a.json").text)
    assert {gap.partition("[")[0].rpartition("_")[2] for gap in gaps} == {"large"}


def test_long_lists_are_cut_to_a_count_that_adds_up(project):
    results = {
        f"t.py::test_{n // 20}[{'x' * 400}{n}]": ("skipped", f"env('{n // 400}')", f"why {n % 20}")
        for n in range(20_000)
    }
    write_record(project, "a", results)
    text = project.hwgate("merge", "a.json", "--markdown=a.md").text
    assert len(text.splitlines()) <= 150
    counts = re.findall(r"\(([\d,]+) (?:cases|tests)\)$", text, re.M)
    assert sum(int(count.replace(",", "")) for count in counts) == 20_000
    assert re.search("^and 30 more requirements$.*Add -v", text, re.M | re.S)
    assert (project.path / "a.md").stat().st_size < 2**20


def test_equivalent_requirements_share_a_row(project):
    project.suite("""
        @pytest.mark.requires_hw("cpu & rocm")
        def test_a(): pass

        @pytest.mark.requires_hw("rocm & cpu & rocm")
        def test_b(): pass

        @pytest.mark.requires_hw("cpu")
        def test_c(): hw.require("rocm & cpu")
    """)
    project.run("--hw-json=a.json")
    assert re.search("nowhere\ncpu & rocm +0/3 +3\n\n", project.hwgate("merge", "a.json").text)


def test_two_lambdas_get_two_rows_that_show_them(project):
    project.cuda(T4)
    project.suite("""
        @pytest.mark.requires_cuda(where=lambda d: d.compute_units > 100)
        def test_a(): pass

        @pytest.mark.requires_cuda(where=lambda d: d.thread_warp_size == 64)
        def test_b(): pass
    """)
    project.run("--hw-json=a.json")
    rows = re.findall(r"^(cuda.*?) +0/1 +1$", project.hwgate("merge", "a.json").text, re.M)
    assert "compute_units > 100" in rows[0]
    assert "thread_warp_size == 64" in rows[1]


def test_negation_beside_an_alternative_cannot_be_misread(project):
    project.cuda(T4)
    _, run = project.gate("~gpu | cuda('>=8.9')")
    need = re.search("needs (.*?);", run.text)[1]
    assert not re.search("(anything but|no|not) a? ?GPU or CUDA", need)
    assert "GPU" in need and "8.9" in need


def test_reason_names_the_judged_device_and_the_best_other_one(project):
    project.cuda(*[T4] * 15, H100)
    _, run = project.gate("cuda('>=9')")
    assert re.findall(r"cuda:\d+", re.search("needs CUDA.*", run.text)[0]) == ["cuda:0", "cuda:15"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/stdout")
@pytest.mark.parametrize("redirect", [">>", ">"])
def test_markdown_on_standard_output_adds_to_the_file(project, redirect):
    write_record(project, "a", {"t.py::test_x": ("skipped", "cuda")})
    merge = f"'{sys.executable}' -m pytest_hwgate merge a.json --markdown /dev/stdout"
    script = f"{{ echo before; {merge}; echo after; }} {redirect} summary.md"
    subprocess.run(script, shell=True, cwd=project.path)
    lines = (project.path / "summary.md").read_text().splitlines()
    assert (lines[0], lines[1][:3], lines[-2][0], lines[-1]) == ("before", "## ", "|", "after")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


AWKWARD = "</script><img src=x>|`` [a](b) *c* {{data}}"


@pytest.fixture
def awkward(project):
    project.cuda(gpu("7.5", "<img src=x>\x1b[31m"))
    project.suite(f"""
        @pytest.mark.requires_cuda(">=9", reason="<img src=x>\\x1b[2J\\nsecond line")
        @pytest.mark.parametrize("n", [{AWKWARD!r}])
        def test_x(n): pass

        @pytest.mark.requires_cuda(">=9")
        @pytest.mark.parametrize("n", [{AWKWARD!r}, 2])
        def test_y(n): pass
    """)
    text = project.run("--hw-json=record.json", "--hw-report").text
    text += project.hwgate("merge", "record.json", "--markdown=out.md").text
    return text


def test_users_text_stays_text_in_the_terminal_and_markdown(project, awkward):
    assert "\x1b" not in awkward
    page = Page(MarkdownIt().enable("table").render((project.path / "out.md").read_text()))
    assert f"test_suite.py::test_x[{AWKWARD}]" in page.texts
    assert f"test_suite.py::test_y[{AWKWARD}]" in page.texts
    assert not page.tags & {"img", "a", "em", "script"}
