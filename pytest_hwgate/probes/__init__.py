"""A module per runtime, and the runner that isolates them. A probe with no device raises these."""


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
