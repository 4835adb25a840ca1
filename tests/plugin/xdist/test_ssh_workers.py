"""xdist workers with different GPUs, behind a real sshd that listens on 127.0.0.1."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import platforms
import pytest
from drivers import H100, T4

pytestmark = platforms.marks
SENT = ("STANDIN_", "LD_", "PYTEST_ADDOPTS")


@pytest.fixture
def server(tmp_path):
    """Starts sshd, and gives the client's settings for it."""
    sshd = platforms.installed("ssh/usr/sbin/sshd")
    for key in ("host", "user"):
        keygen = platforms.program("ssh-keygen")
        subprocess.run([keygen, "-qt", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {tmp_path}/host
        AuthorizedKeysFile {tmp_path}/user.pub
        AuthenticationMethods publickey
        AcceptEnv {"* ".join(SENT)}*
        PidFile none
        StrictModes no
    """)
    command = [sshd, "-D", "-e", "-f", tmp_path / "sshd_config"]
    if os.geteuid() == 0:
        # As root it needs a user and a folder of its own. In a namespace, only it sees them.
        users = Path("/etc/passwd").read_text() + "sshd:x:65533:65534::/run/sshd:/bin/false\n"
        (tmp_path / "passwd").write_text(users)
        script = "mount --bind passwd /etc/passwd; mount -t tmpfs none /run; mkdir /run/sshd"
        command = ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh", *command]
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Server listening on 127.0.0.1" in process.stderr.readline()
            yield f"""
                HostName 127.0.0.1
                Port {port}
                IdentityFile {tmp_path}/user
                IdentitiesOnly yes
                IdentityAgent none
                UserKnownHostsFile {tmp_path}/known
                BatchMode yes
            """
        finally:
            process.terminate()


@pytest.fixture
def worker(project, server):
    """Gives the --tx value of a host with these GPUs. The controller has none."""
    controller = project.env

    def worker(host, *gpus, **behaviour):
        project.env = dict(controller)
        project.cuda(*gpus, **behaviour)
        own = [f'"{k}={v}"' for k, v in project.env.items() if k.startswith(SENT)]
        project.env = controller
        settings = project.write(f".ssh-{host}", f"{server}SetEnv {' '.join(own)}\n")
        return f"ssh={host}//ssh_config={settings}//chdir={project.path}//python={sys.executable}"

    return worker


SUITE = """
    import os

    def cards():
        assert os.environ["SSH_CONNECTION"].startswith("127.0.0.1 ")
        return os.environ["STANDIN_GPUS"]

    @pytest.mark.requires_cuda("sm_90a")
    @pytest.mark.parametrize("n", range(4))
    def test_hopper(n): assert "H100" in cards()

    @pytest.mark.hw_exclusive
    @pytest.mark.requires_cuda("==7.5")
    def test_turing(): assert "T4" in cards()

    @pytest.mark.requires_cuda(">=10")
    def test_blackwell(): assert False
"""


def test_each_test_goes_to_a_host_that_can_run_it(project, worker):
    project.suite(SUITE)
    hosts = [f"--tx=2*{worker('hopper', H100, H100)}", f"--tx={worker('turing', T4)}"]
    guards = ["--hw-require=cuda('sm_90a', count=2)", "--hw-require=cuda('==7.5')"]
    run = project.run("--dist=load", *hosts, *guards, "--hw-spread", "--hw-json=record.json")
    assert (run.code, len(run.named("passed")), run.named("skipped")) == (0, 5, ["test_blackwell"])
    merged = project.hwgate("merge", "record.json")
    assert merged.code == 1
    assert "test_blackwell" in merged.text
    assert "test_turing" not in merged.text


def test_driver_that_crashes_on_a_host_is_no_green_skip(project, worker):
    project.suite(SUITE)
    hosts = [f"--tx={worker('hopper', H100)}", f"--tx={worker('turing', T4, driver='crash')}"]
    run = project.run("--dist=load", *hosts)
    assert (run.code, len(run.named("passed")), run.outcomes["test_turing"]) == (1, 4, "error")
    assert "SIGSEGV" in run.text
