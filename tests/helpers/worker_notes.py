"""Lets the tests of a suite say where and when they ran."""

import json

LOGGING = """
    import json, os, time

    def note(**facts):
        with open("notes", "a") as file:
            file.write(json.dumps({"worker": os.getenv("PYTEST_XDIST_WORKER"), **facts}) + "\\n")
"""


def notes(project):
    return [json.loads(line) for line in (project.path / "notes").read_text().splitlines()]
