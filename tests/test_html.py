"""The page that `hwgate merge --html` writes, as a reader uses it in Chromium."""

import json
import os
import select
import shutil
import subprocess

import pytest
from drivers import gpu, need
from records import write_record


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
