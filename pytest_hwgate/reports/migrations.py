"""Brings the data of an older record to the newest format.

Format 1 has only node ids and the requirements as they were written, so this is the one place that
takes either apart.
"""

import re
from functools import cache
from typing import Any

from ..errors import InputError


def upgraded(data: dict[str, Any]) -> dict[str, Any]:
    for step in (_from_format_1, _from_format_2)[data["version"] - 1 :]:
        data = step(data)
    return data


def _from_format_2(data: dict[str, Any]) -> dict[str, Any]:
    """Format 2 tells only by their wording which reasons are a gate's, and a failed teardown."""
    texts = dict(enumerate(data["texts"]))
    results = []
    for result in map(dict, data["results"]):
        reason, doubt = (texts.get(result.get(key, -1), "") for key in ("reason", "doubt"))
        result["by_gate"] = bool(re.search("(^|: )needs ", reason))
        result["teardown_failed"] = doubt == "something failed after its body"
        results.append(result)
    return {**data, "results": results, "shared": []}


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    texts: dict[str, int] = {}
    results: list[dict[str, Any]] = []

    @cache
    def result_number(
        outcome: str, requirement: str | None, reason: str = "", listed: bool = False, **rest: Any
    ) -> int:
        if (outcome, reason, data["complete"]) == ("not_run", "", True):
            reason = "expected to fail"  # Format 1 dropped it where the test was not gated.
        shared = {"requirement": _canonical(requirement or ""), "reason": reason}
        numbers = {key: texts.setdefault(text, len(texts)) for key, text in shared.items()}
        rest = {key: value for key, value in rest.items() if value is not None}
        results.append({"outcome": outcome, "named": listed, **numbers, **rest})
        return len(results) - 1

    tests = []
    for entry in data["tests"]:
        if not isinstance(entry, dict) or not isinstance(entry["id"], str):
            raise InputError(f"this test's entry is malformed: {entry}")
        nodeid, family = entry.pop("id"), entry.pop("family", None)
        file, colons, name = nodeid.partition("::")
        name, bracket, parameters = name.partition("[")
        function = file + colons + name
        family = str(family or "").removeprefix(function)
        tests.append([function, bracket + parameters, result_number(**entry), family])
    # Format 1 got its tests only at the end of collection.
    collected = bool(tests or data["complete"])
    tables = {"texts": list(texts), "questions": [], "results": results, "tests": tests}
    return {**data, "collected": collected, **tables}


@cache
def _canonical(requirement: str) -> str:
    """So that it shares a row with its equivalents. Format 1 has it as it was written."""
    from ..kinds import BUILT_IN
    from ..requirements.vocabulary import Vocabulary

    try:
        return str(Vocabulary(BUILT_IN, {}).requirement(requirement).canonical())
    except InputError:  # It is empty, or holds a where= or a name that the project registered.
        return requirement
