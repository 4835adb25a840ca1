"""Runs pytest and `hwgate` in a fork of a warm Python, where a new one would behave the same."""

import contextlib
import io
import itertools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

FORK_SERVER = Path(__file__).with_name("fork_server.py")
PROGRAMS = [[sys.executable, "-m", name] for name in ("pytest", "pytest_hwgate")]
# The loader and Python read these once, so a fork's parent must have begun with the same.
READ_AT_START = ("LD_", "PYTHON", "LC_", "LANG", "TZ")
MOST_SERVERS = 8


def can_fork(command, cwd, env):
    """Not where the test has files of its own for the loader or Python to find at start-up."""

    def folders(variable):
        return [Path(cwd, one) for one in env.get(variable, "").split(os.pathsep) if one]

    return (
        sys.platform == "linux"
        and command[:3] in PROGRAMS
        and not any(folder.is_relative_to(cwd) for folder in folders("LD_LIBRARY_PATH"))
        and not any((folder / "sitecustomize.py").exists() for folder in folders("PYTHONPATH"))
    )


class WarmPythons:
    """Keeps the fork servers that were used last."""

    def __init__(self):
        self._servers = {}
        # Forks of one server share its hash seed. Taking turns lets a test's runs differ in that.
        self._turns = itertools.cycle(range(2))

    def run(self, command, cwd, env, timeout):
        """As `subprocess.run`, with the output captured as text."""
        first_env = env | {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}  # A fork adds its own.
        read = frozenset(one for one in first_env.items() if one[0].startswith(READ_AT_START))
        key = next(self._turns), read
        server = self._servers.pop(key, None) or ForkServer(first_env)
        try:
            result = server.run(command, cwd, env, timeout)
        except BaseException:
            server.close()
            raise
        self._servers[key] = server
        if len(self._servers) > MOST_SERVERS:
            self._servers.pop(next(iter(self._servers))).close()
        return result

    def close(self):
        while self._servers:
            self._servers.popitem()[1].close()


class ForkServer:
    def __init__(self, env):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, FORK_SERVER, str(theirs.fileno())]
            # Pipes, as each fork will have: Python sets its streams up by what they are at first.
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            self._process = subprocess.Popen(command, env=env, pass_fds=[theirs.fileno()], **pipes)

    def run(self, command, cwd, env, timeout):
        request = json.dumps({"args": command[1:], "cwd": str(cwd), "env": env}).encode()
        self._channel.settimeout(timeout)
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        socket.send_fds(self._channel, [request], writers)
        for writer in writers:
            os.close(writer)
        pid = self._receive_number()
        try:
            outputs = _read_to_the_end(readers, timeout)
            return subprocess.CompletedProcess(command, self._receive_number(), *outputs)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            raise
        finally:
            for reader in readers:
                os.close(reader)

    def _receive_number(self):
        return int(self._channel.recv(32))

    def close(self):
        self._channel.close()
        print(self._process.communicate()[0], end="")  # Why it failed, if it did.


def _read_to_the_end(pipes, timeout):
    """The text of each. They are read side by side, or one could fill up and stop the writer."""
    deadline = time.monotonic() + timeout
    contents, still_open = {pipe: io.BytesIO() for pipe in pipes}, set(pipes)
    while still_open:
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError(f"the run took more than {timeout} s")
        for pipe in select.select(still_open, [], [], left)[0]:
            if not contents[pipe].write(os.read(pipe, 1 << 16)):
                still_open.remove(pipe)
                contents[pipe].seek(0)
    return [io.TextIOWrapper(one, errors="replace").read() for one in contents.values()]
