"""The fixtures that we parametrize."""

# Each asks for a second fixture. A test that has that one takes ours, and not a project's own.
TARGET_FIXTURES = {"target": "_hwgate_target", "session_target": "_hwgate_session_target"}
