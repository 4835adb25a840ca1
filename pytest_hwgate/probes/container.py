"""The cores and memory that this process may use, within the limits of Linux's control groups."""

import os


def usable_cores() -> int:
    """The cores that this process may run on, capped by a container's quota, rounded up."""
    # Not os.process_cpu_count(), which gives whatever PYTHON_CPU_COUNT says.
    affinity = getattr(os, "sched_getaffinity", None)
    counts = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for group in _groups("cpu"):
        match _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdecimal():
                counts.append(-(-int(quota) // int(period)))
    return min(counts)


def memory_limits() -> list[tuple[int, int]]:
    """Each limit on this process's memory, with how many bytes of it are free."""
    limits = []
    for group in _groups("memory"):
        limit = _words(group, "memory.max", "memory.limit_in_bytes")
        if not limit or not limit[0].isdecimal():
            continue
        usage = _words(group, "memory.current", "memory.usage_in_bytes")
        words = _words(group, "memory.stat")
        stat = dict(zip(words[::2], words[1::2], strict=False))
        # Cached files count as used, but make way. Version 1 has the sums under "total_".
        cached = (
            stat.get(f"total_{key}", stat.get(key, 0)) for key in ("active_file", "inactive_file")
        )
        used = sum(map(int, usage)) - sum(map(int, cached))
        limits.append((int(limit[0]), max(0, int(limit[0]) - max(0, used))))
    return limits


def _groups(controller: str) -> list[str]:
    """The folders of this process's group and of those above it, whose limits bind it too."""
    memberships = (line.split(":", 2) for line in _read("/proc/self/cgroup").splitlines())
    paths = {name: path for _, names, path in memberships for name in names.split(",")}
    groups = []
    for mount in _read("/proc/self/mountinfo").splitlines():
        fields = mount.split(" ")
        root, folder, system, options = fields[3], fields[4], fields[-3], fields[-1]
        if system == "cgroup2":
            path = paths.get("")
        elif system == "cgroup" and controller in options.split(","):
            path = paths.get(controller)
        else:
            continue
        # A container may have only its own group mounted, and still be told the host's path.
        if path and f"{path}/".startswith(root.rstrip("/") + "/"):
            parts = [part for part in path.removeprefix(root).split("/") if part]
            groups += [os.path.join(folder, *parts[:depth]) for depth in range(len(parts) + 1)]
    return groups


def _words(group: str, *names: str) -> list[str]:
    """From those of the files that exist: versions 1 and 2 name them differently."""
    return [word for name in names for word in _read(os.path.join(group, name)).split()]


def _read(path: str) -> str:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""
