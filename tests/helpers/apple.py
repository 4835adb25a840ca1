"""Describes a Mac to the probes. STANDIN_METAL lists its GPUs."""


def pretend_mac(project):
    project.pretend_system("Darwin", "arm64")
    project.write("bin/sysctl", "#!/bin/sh\necho hw.memsize: 17179869184").chmod(0o755)
    project.env["PATH"] = f"{project.path / 'bin'}:{project.env['PATH']}"
    return project
