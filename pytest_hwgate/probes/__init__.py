"""A module per runtime, and the runner that isolates them. A probe with no device raises these."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Clue(str):
    """A probe may yield this before a call that can crash or hang, to go with that report."""


class Incomplete(list[object]):
    """The devices that work, where others that should be among them are lost."""

    def __init__(self, devices: list[Any], lost: list[str]) -> None:
        super().__init__(devices)
        self.lost = lost


class Unavailable(Exception):
    state: str


class Absent(Unavailable):
    """There is no driver or no device. Tests that need it skip."""

    state = "absent"


class Hidden(Unavailable):
    """A visibility variable masks every device. Tests that need it skip."""

    state = "hidden"


class Broken(Unavailable):
    """The driver is there and fails. Tests that need it error."""

    state = "broken"
