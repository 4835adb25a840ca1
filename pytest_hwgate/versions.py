"""Version specifiers, such as ">=12.8"."""

import operator
import re
from functools import lru_cache
from typing import TYPE_CHECKING

from .errors import InputError

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

_ORDERINGS = {"<": operator.lt, ">": operator.gt}


def specifier(what: str, value: object) -> str:
    """A PEP 440 specifier, without spaces."""
    spelled = "".join(str(value).split())
    if re.fullmatch(r"\d+(\.\d+)*", spelled):
        raise InputError(f"{what} needs a comparison: '>={spelled}' or '=={spelled}'")
    if not isinstance(value, str) or not specifier_set(spelled):
        raise InputError(f"{what} must be a version specifier such as '>=2.5', not {value!r}")
    return spelled


@lru_cache(maxsize=4096)
def specifier_set(spelled: str) -> SpecifierSet | None:
    # Imported late: it costs more than all of this plugin's start-up.
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(spelled, prereleases=True)
    except InvalidSpecifier:
        return None


def version_matches(version: Version, spelled: str) -> bool:
    """By plain ordering. Under PEP 440, 2.5.0a0 would be neither ">=2.5" nor "<2.5"."""
    from packaging.version import Version

    return all(
        _ORDERINGS[clause.operator](Version(version.public), Version(clause.version))
        if clause.operator in _ORDERINGS
        else clause.contains(version, prereleases=True)
        for clause in specifier_set(spelled) or ()
    )


@lru_cache(maxsize=4096)
def release_matches(version: str, spelled: str) -> bool:
    """Compares only as many places as are written, so that 12.8.93 is "==12.8"."""
    places = re.findall(r"\d+", version)
    return bool(places) and all(
        clause.contains(".".join(places[: max(2, clause.version.count(".") + 1)]))
        for clause in specifier_set(spelled) or ()
    )
