"""Shared probes, --hw-spread and routing under pytest-xdist."""
