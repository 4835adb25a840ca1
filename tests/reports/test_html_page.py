"""The page that `hwgate merge --html` writes, as a reader uses it in Chromium."""

import json
import os
import re
import select
import shutil
import subprocess

import pytest
from drivers import gpu, need
from records import entries, write_record

from pytest_hwgate.reports.layout import ListedTest, Report, Table, section
from pytest_hwgate.reports.rendering import html


class Browser:
    """One tab, driven by the DevTools protocol over a pipe."""

    def __init__(self, process):
        self.process = process
        self.unread = b""
        self.events = []
        self.session = {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        self.call("Page.enable")
        self.call("Runtime.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium does not answer"
            chunk = os.read(self.process.stdout.fileno(), 2**16)
            assert chunk, "Chromium has exited"
            self.unread += chunk
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        self.events.append(message)
        return message

    def call(self, method, **params):
        request = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (message := self.receive()):
            pass
        assert "error" not in message
        return message["result"]

    def seen(self, *methods):
        return [event for event in self.events if event.get("method") in methods]

    def evaluate(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer
        return answer["result"].get("value")

    def settle(self):
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        assert not self.seen("Runtime.exceptionThrown")

    def navigate(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not self.seen("Page.loadEventFired", "Page.navigatedWithinDocument"):
            self.receive()
        self.settle()

    def open(self, path, width=1280, fragment=""):
        size = {"width": width, "height": 640, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.navigate("Page.navigate", url=path.as_uri() + fragment)
        return self

    def back(self):
        history = self.call("Page.getNavigationHistory")
        previous = history["entries"][history["currentIndex"] - 1]
        self.navigate("Page.navigateToHistoryEntry", entryId=previous["id"])

    def search(self, text):
        self.evaluate("document.querySelector('input').focus(), document.activeElement.select()")
        self.call("Input.insertText", text=text)
        self.settle()

    def click(self, text):
        middle = self.evaluate(f"""{{
            const control = [...document.querySelectorAll("a, button, summary")]
              .find(one => one.checkVisibility() && one.textContent === {json.dumps(text)});
            control.scrollIntoView({{ block: "nearest" }});
            const box = control.getClientRects()[0];
            ({{ x: box.x + box.width / 2, y: box.y + box.height / 2 }});
        }}""")
        for step in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=step, button="left", clickCount=1, **middle)
        self.settle()

    def each(self, selector, expression="element.innerText"):
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map(element => {expression})")

    @property
    def text(self):
        return self.evaluate("document.body.innerText")

    @property
    def functions(self):
        return self.each("summary")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium = need(shutil.which("chromium"), "Chromium")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-startup-window"]
    flags += [f"--user-data-dir={tmp_path_factory.mktemp('browser')}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    # Chromium reads commands from descriptor 3, and answers on 4.
    redirect = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
    command = [*redirect, chromium, "--remote-debugging-pipe", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            try:
                process.communicate(timeout=30)  # It exits when its commands end.
            finally:
                process.kill()


def merged(project, *args):
    project.hwgate("merge", *args, "--html=out.html")
    return project.path / "out.html"


def test_users_text_stays_text(project, browser):
    awkward = "</script><img src=x><!-- {{data}} &amp; %41+#"
    project.cuda(gpu("7.5", "<img src=x>"))
    project.suite(f"""
        @pytest.mark.requires_cuda(">=9", reason={awkward!r})
        @pytest.mark.parametrize("n", [{awkward!r}, 2])
        def test_x(n): pass
    """)
    project.run("--hw-json=a.json")
    page = browser.open(merged(project, "a.json", f"--allow={awkward}"))
    page.click("test_suite.py::test_x (2 cases)")
    page.click(f"test_suite.py::test_x[{awkward}]")
    assert page.each("h1") == ["FAILED: 2 of 2 gated tests ran on no machine"]
    assert f"--allow '{awkward}' matches no gap" in page.each("li")
    assert awkward in page.each("details li")[-1]
    assert "<img src=x> (7.5)" in page.each("td")[-1]
    assert not page.each("img")


def test_search_finds_a_test_beyond_the_first_screen(project, browser):
    write_record(project, "a", {f"t.py::test_{n}": ("skipped", f"env('{n}')") for n in range(300)})
    page = browser.open(merged(project, "a.json"))
    assert "t.py::test_299" not in page.functions
    page.search(" TEST_299")
    assert page.functions == ["t.py::test_299"]


@pytest.fixture
def report(project):
    """Failing gaps, allowed gaps and covered tests, on two machines."""
    t4 = {f"t.py::test_gemm[fp8-{n}]": ("skipped", "cuda('>=9')", "too old") for n in range(3)}
    t4 |= {f"t.py::test_gemm[fp4-{n}]": ("skipped", "cuda('>=9')", "flaky") for n in range(2)}
    t4 |= {f"t.py::test_known[{n}]": ("skipped", "cuda('>=9')", "too old") for n in range(2)}
    t4 |= {f"t.py::test_copy[{n}]": ("passed", "cuda") for n in ("fp8", "int")}
    t4 |= {"t.py::test_hip": ("skipped", "rocm", "only cuda is here"), "t.py::test_plain": "passed"}
    l4 = t4 | {"t.py::test_copy[int]": ("deselected", "cuda")}
    del l4["t.py::test_hip"]
    write_record(project, "t4", t4)
    write_record(project, "l4", l4)
    return merged(project, "t4.json", "l4.json", "--allow=*test_known", "--allow=rocm")


def figures(page):
    """The table of requirements, without its head."""
    cells = "[...element.cells].map(cell => cell.innerText)"
    return page.each("tr:has(td.figure)", cells)


def test_whole_page_counts_as_the_terminal_does(project, browser):
    # The page counts for itself, so as to follow the search.
    project.suite("def test_plain(): pass")
    project.suite("pytest.importorskip('missing')", "test_b.py")
    project.run("--hw-json=a.json")
    results = {f"t.py::test_x[{n}]": ("skipped", f"env('{n % 5}')", "why") for n in range(1203)}
    results |= {"t.py::test_y": ("error", "cuda", "broken"), "t.py::test_z": ("failed", "cuda")}
    write_record(project, "b", results)
    write_record(project, "c", results | {"t.py::test_x[0]": ("deselected", "env('0')")})
    run = project.hwgate("merge", "a.json", "b.json", "c.json", "--html=out.html")
    page = browser.open(project.path / "out.html")
    assert "1,204 tests and 1 module" in run.text
    in_terminal = run.text.replace("--", "").partition("Machines")[0]
    assert page.text.partition("Machines")[0].split() == in_terminal.split()


def test_counts_follow_the_search(browser, report):
    page = browser.open(report)
    page.search("fp8")
    assert page.each("h2")[0] == "Ran on no machine: 3 tests"
    assert page.each("h2")[-1] == "Covered: 1 test"
    assert "Known gaps" not in page.text
    assert page.each("h3") == ["3 tests: cuda('>=9')", "1 test: cuda"]
    assert page.each(".block li") == ["3 skipped on t4, l4: too old", "1 passed on t4, l4"]
    assert page.functions == ["t.py::test_gemm (3 cases)", "t.py::test_copy[fp8]"]
    assert figures(page) == [["cuda('>=9')", "0/3", "0/3", "3"], ["cuda", "1/1", "1/1", "0"]]
    assert page.each("[role=status]")[0].startswith("Found 4 tests.")
    page.click("t.py::test_gemm (3 cases)")
    assert page.functions[1:-1] == [f"t.py::test_gemm[fp8-{n}]" for n in range(3)]


def test_every_word_matches_an_id_a_requirement_or_a_reason(browser, report):
    page = browser.open(report)
    page.search("OLD  >=9 gemm")
    assert page.functions == ["t.py::test_gemm (3 cases)"]
    page.search("flaky gemm[fp4-1]")
    assert page.functions == ["t.py::test_gemm[fp4-1]"]
    page.search("fp8 flaky")  # Each is true of some case of test_gemm, and both of none.
    assert page.functions == []


def test_search_without_a_match_says_so_and_what_the_page_leaves_out(browser, report):
    page = browser.open(report)
    scope = "lists only the tests that hwgate merge checks"
    assert scope not in page.text
    for text in ("nonsense", "t.py::test_plain"):
        page.search(text)
        assert "No test matches." in page.text
        assert scope in page.text
        assert page.each("h2") == ["Machines"]
    page.search("t.py::test_")  # A search for an ungated test can match others too.
    assert "No test matches." not in page.text
    assert scope in page.text


COLOUR = "getComputedStyle(element).backgroundColor"
EDGE = "getComputedStyle(element).borderLeft"


def test_allowed_gaps_look_different_from_failing_ones(browser, report):
    page = browser.open(report)
    assert len(set(page.each("section:has(.block) h2", COLOUR))) == 3
    assert len(set(page.each(".block", EDGE))) == 3
    assert [row[-1] for row in figures(page)] == ["5\n2 allowed", "1 allowed", "0"]
    failing, allowed, _ = page.each("section:has(.block) h2", COLOUR)
    assert page.each("td.figure:last-child div", COLOUR)[:3] == [failing, allowed, allowed]


def test_neutral_section_is_neither_a_failing_nor_an_allowed_gap(project, browser):
    write_record(project, "a", {"t.py::test_x": ("skipped", "cuda")})
    listed = [ListedTest(entries(project, "a.json")[0], "cuda", (), (False,))]
    sections = [section(look, listed, look) for look in ("failing", "allowed", "neutral")]
    table = Table("Figures", ["requirement", "a", "nowhere"], [], has_figures=True)
    path = project.write("out.html", html(Report("FAILED", False, (), sections, [table]), ()))
    page = browser.open(path)
    assert len(set(page.each(".block", EDGE))) == 3
    assert figures(page) == [["cuda", "0/2", "1\n1 allowed"]]


def test_passing_report_shows_nothing_as_failing(project, browser, report):
    page = browser.open(report)
    (failing,) = page.each("h1", COLOUR)
    page.open(merged(project, "t4.json", "--allow=*"))
    assert page.each("h1")[0].startswith("OK: ")
    assert failing not in page.each("body *", COLOUR)
    write_record(project, "plain", {"t.py::test_plain": "passed"})
    page.open(merged(project, "plain.json"))
    assert page.each("h1") == ["OK: no test is gated"]
    assert "No test matches" not in page.text


def test_simulated_run_does_not_look_like_coverage(project, browser):
    write_record(project, "real", {"t.py::a": ("passed", "cuda"), "t.py::b": ("skipped", "rocm")})
    results = {"t.py::a": ("passed", "cuda"), "t.py::b": ("passed", "rocm")}
    write_record(project, "fake", results, simulated="b200")
    page = browser.open(merged(project, "real.json", "fake.json"))
    assert "fake (simulated)" in page.each("th")
    assert "1 passed on fake: only a simulation" in page.each("li")
    assert "simulated as b200, so not coverage" in page.each("td")
    assert figures(page) == [["rocm", "0/1", "1/1", "1"], ["cuda", "1/1", "1/1", "0"]]
    never_ran, ran = page.each("td.figure:nth-child(2) div", COLOUR)
    assert never_ran != ran
    assert page.each("td.figure:nth-child(3) div", COLOUR) == [never_ran] * 2


def test_long_lists_are_drawn_in_batches(project, browser):
    results = {f"t.py::test_many[{n}]": ("skipped", "cuda", f"why {n}") for n in range(5000)}
    results |= {f"t.py::test_alike_{n}": ("skipped", "rocm") for n in range(4000)}
    results |= {f"t.py::test_apart_{n}": ("skipped", f"env('{n}')") for n in range(3000)}
    write_record(project, "a", results)
    page = browser.open(merged(project, "a.json"))
    page.click("t.py::test_many (5,000 cases)")
    assert len(page.each("body *", "0")) < 1000
    left = ["4,992 reasons", "4,900 cases", "3,995 functions", "2,992 groups", "2,977 requirements"]
    assert re.findall(r"Show more \((.*) left\)", page.text) == left
    page.click("Show more (3,995 functions left)")
    assert "t.py::test_alike_104" in page.functions
    page.search("alike_39")
    assert re.findall(r"Show more \((.*) left\)", page.text) == ["106 functions"]
    page.click("Show more (106 functions left)")
    page.click("Show more (6 functions left)")
    assert len(page.functions) == 111
    assert "Show more" not in page.text


IN_VIEW = """(box => element.contains(document.elementFromPoint(box.left + 1, box.top + 1))
    && element.contains(document.elementFromPoint(box.right - 2, box.bottom - 2))
)(element.getBoundingClientRect())"""


def test_rows_link_shows_that_requirement_alone(browser, report):
    page = browser.open(report, width=360)
    everything = page.text
    page.click("cuda")
    assert page.functions == ["t.py::test_copy (2 cases)"]
    assert figures(page) == [["cuda", "2/2", "1/2", "0"]]
    assert page.each("#chosen") == ["Only the requirement cuda\nShow all requirements"]
    assert page.each("#chosen a", IN_VIEW) == [True]
    page.click("Show all requirements")
    assert page.text == everything
    page.click("rocm")
    page.search("gemm")
    assert "No test with this requirement matches." in page.text
    page.click("Show all requirements")
    assert page.functions == ["t.py::test_gemm (5 cases)"]


def test_search_and_requirement_survive_back_and_a_reload(project, browser, report):
    page = browser.open(report)
    page.search("f")
    page.search("fp8 t.py")
    searched = page.text
    page.click("cuda('>=9')")
    chosen = page.text
    assert page.functions == ["t.py::test_gemm (3 cases)"]
    page.navigate("Page.reload")
    assert page.text == chosen
    assert page.each("input", "element.value") == ["fp8 t.py"]
    page.open(project.write("elsewhere.html", "<p>Another page</p>"))
    page.back()
    assert page.text == chosen
    page.click("cuda('>=9')")
    page.search("fp4")
    page.back()  # Neither of those two adds a step to the history.
    assert page.text == searched
    assert page.each("input", "element.value") == ["fp8 t.py"]


def test_users_text_stays_text_in_the_address(project, browser):
    awkward = "env('<img src=x>&search=%41+#é')"
    write_record(project, "a", {"t.py::a": ("skipped", awkward), "t.py::b": ("skipped", "cuda")})
    page = browser.open(merged(project, "a.json"))
    page.click(awkward)
    page.search(awkward)
    page.navigate("Page.reload")
    assert page.functions == ["t.py::a"]
    assert page.each("input", "element.value") == [awkward]
    assert not page.each("img")
    page.open(project.path / "out.html", fragment="#requirement=gone%&other")
    assert "No test with this requirement matches." in page.text
    page.click("Show all requirements")
    assert page.functions == ["t.py::a", "t.py::b"]


@pytest.mark.parametrize("machines", [2, 20])
def test_nowhere_column_is_in_view_on_a_phone(project, browser, machines):
    results = {f"t.py::test_{'x' * 99}[{n}]": ("skipped", f"env('{'X' * 99}')") for n in range(3)}
    names = [f"ubuntu_self_hosted_runner_{n}" for n in range(machines)]
    for name in names:
        write_record(project, name, results)
    path = merged(project, *(f"{name}.json" for name in names), "--allow=*[0]")
    page = browser.open(path, width=360)
    page.evaluate("document.querySelector('table').scrollIntoView()")
    assert page.each("html", "element.scrollWidth - element.clientWidth") == [0]
    assert page.each(".figure:last-child") == ["nowhere", "2\n1 allowed"]
    assert page.each(".figure:last-child", IN_VIEW) == [True, True]
    assert page.each("td.code", IN_VIEW) == [True]
    page.evaluate("document.querySelector('.scroll').scrollLeft = 1e6")
    assert page.each("td.figure:nth-last-child(-n+2)", IN_VIEW) == [True, True]
