"""Describes a Linux host or container to the CPU's probe."""

import platform


def linux(project, files, machine=None):
    """Serves `files` in place of the kernel's. With a `machine`, the CPU cannot be asked itself."""
    for path, text in files.items():
        project.write(f".kernel{path}", text)
    project.pretend_system("Linux", machine or platform.machine())
    with open(project.path / ".site/sitecustomize.py", "a") as site:
        print("import builtins, os\nreal_open = open", file=site)
        print(
            f"moved = {{path: '{project.path}/.kernel' + path for path in {list(files)}}}",
            file=site,
        )
        print("builtins.open = lambda p, *a, **k: real_open(moved.get(p, p), *a, **k)", file=site)
        print("os.sched_getaffinity = lambda pid: range(8)", file=site)
        if machine:
            print("uname = os.uname_result([*os.uname()[:4], 'unknown'])", file=site)
            print("os.uname = lambda: uname", file=site)


def container(project, version, own, above=None, root="/"):
    """A process in the group /pod/job of a 64 GiB, 8-core machine. `root` is the group mounted."""
    mount = "/groups"
    membership, system = {
        1: ("4:memory,cpu:/pod/job\n0::/", "cgroup cgroup rw,cpu,memory"),
        2: ("0::/pod/job", "cgroup2 cgroup2 rw"),
    }[version]
    for group, files in {"/pod/job": own, "/pod": above or {}}.items():
        for name, value in files.items():
            project.write(f".{mount}/{group.removeprefix(root)}/{name}", f"{value}\n")
    mounts = (
        f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:2 {root} {project.path}{mount} rw - {system}"
    )
    memory = f"MemTotal: {64 << 20} kB\nMemFree: 1024 kB\nMemAvailable: {48 << 20} kB"
    files = {"self/cgroup": membership, "self/mountinfo": mounts, "meminfo": memory}
    linux(project, {f"/proc/{name}": text for name, text in files.items()})
