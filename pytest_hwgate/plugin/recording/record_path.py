"""Where --hw-json writes."""

from __future__ import annotations

import os
from fnmatch import fnmatch
from pathlib import Path

import pytest

from ...errors import InputError
from ...files import is_stream, listed_paths, write_atomically
from ...launch import own_launch
from ...reports.record import Record
from ...reports.record_writer import rank_path, record_text
from ...settings import Settings


def record_path(config: pytest.Config, settings: Settings) -> Path | None:
    def checked(text: str) -> Path:
        path = config.invocation_params.dir / Path(text).expanduser()
        # As in `--hw-json test_gemm.py`, where the path was forgotten.
        if path.suffix == ".py" or path.is_dir():
            raise InputError(
                f"{text!r} is {'a folder' if path.is_dir() else 'Python source'}; name a JSON file"
            )
        return path if is_stream(path) else rank_path(path, own_launch().rank)

    return settings.read("json", checked, None)


def supersede_old_record(config: pytest.Config, settings: Settings) -> None:
    """Before any conftest is imported, lest an earlier run's record pass for this one's."""
    options = vars(config.known_args_namespace)
    only_tells = any(map(options.get, ("help", "version", "markers", "cacheshow", "hw_fleet")))
    if only_tells or "PYTEST_XDIST_WORKER" in os.environ:
        return
    path = record_path(config, settings)
    folder = config.invocation_params.dir
    inputs: list[Path] = settings.read("covered_by", lambda text: listed_paths(text, folder), [])
    patterns = [os.path.abspath(one).replace("[", "[[]") for one in inputs]
    if path and not is_stream(path):
        places = [os.path.abspath(place) for place in (path, *path.parents)]
        if not any(fnmatch(place, pattern) for place in places for pattern in patterns):
            write_atomically(path, record_text(Record([], [], collected=False, complete=False)))
