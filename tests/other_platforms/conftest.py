"""The `windows` fixture: a project on a real Windows Python, under Wine."""

import os
import shutil
import subprocess

import platforms
import pytest
from paths import STANDINS


class Wine:
    """A running Windows of this module's own, with the package in a virtual environment."""

    def __init__(self, folder):
        self.folder = folder
        self.program = platforms.program("wine")
        self.python = folder / "venv/Scripts/python.exe"
        self.system32 = folder / "prefix/drive_c/windows/system32"
        self.env = {
            "WINEPREFIX": str(folder / "prefix"),
            "WINEDEBUG": "-all",
            # No .NET, browser or debugger; and the Python's own C runtime, which NumPy needs.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=;ucrtbase=n,b",
        }

    def call(self, *command):
        # Not pipes, which the services that Wine starts would hold open.
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        subprocess.run(command, env=os.environ | self.env, check=True, timeout=120, **quiet)

    def start(self):
        def link(source, copy):  # The programs are large, and the registry gets written to.
            (shutil.copy2 if source.endswith(".reg") else os.symlink)(source, copy)

        installed = platforms.installed("windows")
        prefix = self.env["WINEPREFIX"]
        shutil.copytree(installed / "prefix", prefix, symlinks=True, copy_function=link)
        self.call("wineserver", "--persistent=300")
        venv = ["-m", "venv", "--without-pip", "--system-site-packages", f"Z:{self.folder}/venv"]
        self.call(self.program, installed / "python/python.exe", *venv)
        platforms.copy_package(self.folder / "venv/Lib/site-packages")

    def build(self, source, library, *flags):
        compiler = platforms.program("x86_64-w64-mingw32-gcc")
        command = [compiler, "-shared", "-w", "-Dpause()=sleep(1)", STANDINS / source, *flags]
        subprocess.run([*command, "-o", library], check=True)


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    wine = Wine(tmp_path_factory.mktemp("wine"))
    wine.start()
    yield wine
    wine.call("wineserver", "--kill")


@pytest.fixture
def windows(project, wine):
    """A `project` on Windows. What a test puts in System32 is removed after it."""
    project.env |= wine.env
    project.env.pop("PYTHONPATH", None)
    project.python = lambda *args, **env: project.execute(wine.program, wine.python, *args, **env)
    before = set(wine.system32.iterdir())
    yield project
    for library in set(wine.system32.iterdir()) - before:
        library.unlink()
