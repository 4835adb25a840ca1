"""Finds an installed package without importing it."""


def package_folders(name: str, *, namespace: bool = False) -> list[str]:
    """Where `import name` would find a package. A bare folder counts only as a `namespace`."""
    from importlib.util import find_spec  # Most probes never get here.

    try:
        spec = find_spec(name)
    except ValueError:  # A placeholder in sys.modules.
        return []
    if spec is None or not (spec.origin or namespace):
        return []
    return list(spec.submodule_search_locations or ())
