"""Real SLURM, sshd and MinIO, on loopback. .ci/services installs them. None is skipped."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
from ipaddress import ip_address

import pytest

from faults.bench import Bench
from faults.children import listening, wait_until

SECRET = "dummy-secret-key"


def program(name):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", f"{sys.prefix}/minio/bin"])
    return shutil.which(name, path=path) or pytest.fail(f"{name} is missing; run .ci/services")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def _servers():
    # Not under pytest's folder, whose path is too long for a socket and closed to other users.
    with tempfile.TemporaryDirectory() as folder, Bench(folder) as servers:
        servers.folder.chmod(0o755)
        yield servers


def _serve(servers, name, *arguments, port):
    server = servers.start([program(name), *arguments])
    server.until(lambda: port in dict(map(reversed, listening(server.family()[:1]))))
    addresses = listening(server.family()[:1])
    assert all(ip_address(host).is_loopback for host, _ in addresses), addresses


class Slurm:
    def __init__(self, env):
        self.env = env

    def __call__(self, *command):
        return subprocess.check_output(command, env=os.environ | self.env, text=True).split()

    def jobs(self, states="PENDING,RUNNING"):
        return self("squeue", "--noheader", "--format=%i", f"--states={states}")


@pytest.fixture(scope="module")
def slurm():
    """One node with four cores, in the queue `debug`."""
    host, ports = socket.gethostname().partition(".")[0], (free_port(), free_port())
    assert socket.gethostbyname(host).startswith("127."), "SLURM listens at the host name's address"
    with _servers() as servers:
        folder = servers.folder
        (key := folder / "munge.key").write_bytes(os.urandom(128))
        key.chmod(0o400)
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={ports[0]}
            SlurmdPort={ports[1]}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SlurmUser={getpass.getuser()}
            SlurmdUser={getpass.getuser()}
            AuthInfo=socket={folder}/munge.socket
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SchedulerParameters=batch_sched_delay=0,sched_interval=1
            KillWait=2
            ReturnToService=2
            SlurmdParameters=config_overrides
            NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
            PartitionName=debug Nodes=ALL Default=YES State=UP MaxTime=60
        """)
        servers.env = {"SLURM_CONF": str(folder / "slurm.conf")}
        own = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        munge = servers.start([program("munged"), "-F", f"--socket={folder}/munge.socket", *own])
        munge.until((folder / "munge.socket").exists)
        _serve(servers, "slurmctld", "-D", port=ports[0])
        _serve(servers, "slurmd", "-D", port=ports[1])
        running = Slurm(servers.env)
        wait_until(lambda: running("sinfo", "--noheader", "--format=%t") == ["idle"], every=0.2)
        yield running
        running("scancel", "--partition=debug")
        wait_until(lambda: not running.jobs("PENDING,RUNNING,COMPLETING"), every=0.2)


@pytest.fixture(scope="module")
def sshd():
    """The options that log in to it."""
    with _servers() as servers:
        folder, port = servers.folder, free_port()
        for name in ("host", "user"):
            command = [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name]
            subprocess.run(command, check=True)
        (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
        (folder / "sshd.conf").write_text(f"""
            ListenAddress 127.0.0.1:{port}
            HostKey {folder}/host
            AuthorizedKeysFile {folder}/user.pub
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            StrictModes no
            PidFile none
        """)
        _serve(servers, "sshd", "-D", "-e", "-f", folder / "sshd.conf", port=port)
        keys = {"client_keys": [str(folder / "user")], "known_hosts": str(folder / "known")}
        yield {"port": port, "agent_path": None, "config": None, **keys}


@pytest.fixture(scope="module")
def minio():
    """The environment that reaches it. It has the bucket `results`."""
    with _servers() as servers:
        folder, port = servers.folder, free_port()
        (folder / "data/results").mkdir(parents=True)
        servers.env = {"MINIO_ROOT_USER": "dummy-key-id", "MINIO_ROOT_PASSWORD": SECRET}
        servers.env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
        options = "--address", f"127.0.0.1:{port}", "--certs-dir", folder / "certs"
        _serve(servers, "minio", "server", *options, folder / "data", port=port)
        servers.children[0].until(lambda: "API:" in servers.children[0].output)
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "dummy-key-id",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }


def python_as_here():
    """A command that starts Python as in this process, from a shell with no settings.

    Another BLAS kernel would round differently, as another processor does.
    """
    names = ("PYTHONPATH", "NUMBA_", "OPENBLAS_")
    kept = (f"{name}={value}" for name, value in os.environ.items() if name.startswith(names))
    return shlex.join(["env", *kept, sys.executable])


def assert_only_tls_on_loopback(processes, servers):
    """`processes` listen on that many ports, on loopback, and each answers as TLS does."""
    addresses = listening(processes)
    assert [host for host, _ in addresses] == ["127.0.0.1"] * servers, addresses
    for address in addresses:
        with socket.create_connection(address, timeout=60) as plain:
            context = ssl.create_default_context()
            with pytest.raises(ssl.SSLCertVerificationError, match=r"self.signed"):
                context.wrap_socket(plain, server_hostname="dask-internal")
