"""A Python that has imported pytest, and forks for each `python -m` that it is asked to run.

`warm_python.py` starts it. It never imports the package under test, so each run does that afresh.
"""

import gc
import importlib
import json
import os
import runpy
import socket
import sys

# pytest imports the others later, on every run.
PRELOADED = (
    *("pytest", "pdb", "unittest", "multiprocessing", "xml.etree.ElementTree", "difflib"),
    *("csv", "email.parser", "email.policy", "execnet"),
)
LONGEST_REQUEST = 1 << 20


def serve(channel):
    """Answers each request with a process id, then an exit code. It returns only in a fork."""
    while True:
        request, outputs, *_ = socket.recv_fds(channel, LONGEST_REQUEST, 2)
        if not request:
            os._exit(0)
        if (pid := os.fork()) == 0:
            return json.loads(request), outputs
        for output in outputs:
            os.close(output)
        channel.send(b"%d" % pid)
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def become(outputs, args, cwd, env):
    for number, output in enumerate(outputs, 1):
        os.dup2(output, number)
        os.close(output)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    search_path = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:0] = [os.getcwd(), *map(os.path.abspath, search_path)]
    sys.orig_argv[1:], sys.argv[1:] = args, args[2:]
    runpy.run_module(args[1], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    del sys.path[0]  # This folder.
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()  # Or each fork's collections would copy every page.
    with socket.socket(fileno=int(sys.argv[1])) as channel:
        request, outputs = serve(channel)
    become(outputs, **request)
