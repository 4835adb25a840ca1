"""wgpu on a machine with no driver. The real one is slow to load, and every record asks it."""

from types import SimpleNamespace

gpu = SimpleNamespace(enumerate_adapters_sync=list)
