"""Real SLURM, HTCondor, sshd and MinIO, on loopback or in network namespaces of their own.

.ci/services installs them. None is skipped. Namespaces need root.
"""

import contextlib
import getpass
import os
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import uuid
from ipaddress import ip_address
from pathlib import Path
from types import SimpleNamespace

import pytest

from faults.bench import Bench
from faults.children import listening, wait_until

SECRET = "dummy-secret-key"
SPARSESWEEP = Path(sys.executable).with_name("sparsesweep")


def program(name):
    own = (f"{sys.prefix}/{service}/bin" for service in ("minio", "htcondor"))
    path = os.pathsep.join([*own, os.environ["PATH"], "/usr/sbin"])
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
    """One node with four cores, in the queues `debug` (an hour) and `short` (a minute)."""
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
            PartitionName=debug Nodes=ALL Default=YES State=UP MaxTime=60 PriorityTier=2
            PartitionName=short Nodes=ALL State=UP MaxTime=1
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


def _sshd_at(folder, address, port):
    """The arguments for an sshd, and the options that log in to it."""
    folder.mkdir()
    for name in ("host", "user"):
        command = [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / name]
        subprocess.run(command, check=True)
    (folder / "known").write_text(f"[{address}]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "sshd.conf").write_text(f"""
        ListenAddress {address}:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        StrictModes no
        PidFile none
    """)
    keys = {"client_keys": [str(folder / "user")], "known_hosts": str(folder / "known")}
    login = {"port": port, "agent_path": None, "config": None, **keys}
    return ["-D", "-e", "-f", folder / "sshd.conf"], login


@pytest.fixture(scope="module")
def sshd():
    """The options that log in to it."""
    with _servers() as servers:
        arguments, login = _sshd_at(servers.folder / "ssh", "127.0.0.1", port := free_port())
        _serve(servers, "sshd", *arguments, port=port)
        yield login


def _ip(*arguments):
    return subprocess.check_output([program("ip"), *arguments], text=True)


class Host:
    """A new network namespace. It has only loopback, until it is linked to another."""

    def __init__(self, address="127.0.0.1"):
        self.name, self.address = f"sparsesweep-{uuid.uuid4().hex[:8]}", address

    def __enter__(self):
        _ip("netns", "add", self.name)
        self.ip("link", "set", "lo", "up")
        return self

    def __exit__(self, *_):
        for pid in self.pids():  # only what the test started is in there
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        _ip("netns", "delete", self.name)

    def ip(self, *arguments):
        return _ip("-netns", self.name, *arguments)

    def command(self, *arguments):
        return [program("ip"), "netns", "exec", self.name, *arguments]

    def pids(self):
        return set(map(int, _ip("netns", "pids", self.name).split()))

    def listening(self):
        table = subprocess.check_output(self.command(program("ss"), "-tlnH"), text=True)
        return [row.split()[3].rsplit(":", 1) for row in table.splitlines()]

    def link_to(self, hub):
        port = self.name[-8:]
        self.ip("link", "add", "eth0", "type", "veth", "peer", "name", port, "netns", hub.name)
        for near, far, device in [(self, hub, "eth0"), (hub, self, port)]:
            near.ip("address", "add", near.address, "peer", far.address, "dev", device)
            near.ip("link", "set", device, "up")

    def set_link(self, state):
        self.ip("link", "set", "eth0", state)


@pytest.fixture
def network():
    """A `hub`, and two `hosts` that reach nothing else. Each runs an sshd, which `logins` open."""
    with contextlib.ExitStack() as stack:
        hub, *hosts = (stack.enter_context(Host(f"192.0.2.{k}")) for k in (1, 2, 3))
        servers, logins = stack.enter_context(_servers()), []
        for host in hosts:
            host.link_to(hub)
            arguments, login = _sshd_at(servers.folder / host.name, host.address, 2222)
            server = servers.start(host.command(program("sshd"), *arguments))
            server.until(lambda server=server: "Server listening" in server.output)
            logins.append(login)
        yield SimpleNamespace(hub=hub, hosts=hosts, logins=logins)


class HTCondor:
    def __init__(self, host, config):
        programs = Path(program("condor_master")).parent
        # HTCondor takes no jobs from root. In a user namespace, root's files are this user's own.
        user = "unshare", "--user", "--map-user=daemon", "--map-group=daemon"
        env = "env", f"CONDOR_CONFIG={config}", f"PATH={programs}:{os.environ['PATH']}"
        self._prefix = host.command(*user, *env)

    def command(self, *arguments):
        return [*self._prefix, *arguments]

    def __call__(self, *arguments):
        return subprocess.check_output(self.command(*arguments), text=True)

    def jobs(self):
        return self("condor_q", "-format", "%d.0\n", "ClusterId").split()


@pytest.fixture(scope="module")
def htcondor():
    """A personal pool with two slots, in a namespace that has only loopback."""
    with _servers() as servers, Host() as host:
        folder, programs = servers.folder, Path(program("condor_master")).parent
        for name in ("log", "spool", "execute", "lock"):
            (folder / name).mkdir()
        (config := folder / "condor.conf").write_text(f"""
            BIN = {programs}
            SBIN = {programs}
            LIBEXEC = {programs}
            LOCAL_DIR = {folder}
            LOG = {folder}/log
            SPOOL = {folder}/spool
            EXECUTE = {folder}/execute
            LOCK = {folder}/lock
            RUN = {folder}/lock
            DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
            CONDOR_HOST = 127.0.0.1
            NETWORK_INTERFACE = 127.0.0.1
            BIND_ALL_INTERFACES = false
            ENABLE_IPV6 = false
            NO_DNS = true
            DEFAULT_DOMAIN_NAME = test
            USE_SHARED_PORT = false
            CONDOR_DEVELOPERS = NONE
            CONDOR_DEVELOPERS_COLLECTOR = NONE
            SEC_DEFAULT_AUTHENTICATION_METHODS = FS
            ALLOW_READ = *
            ALLOW_WRITE = *
            ALLOW_DAEMON = *
            ALLOW_NEGOTIATOR = *
            ALLOW_ADMINISTRATOR = *
            NUM_CPUS = 2
            RUNBENCHMARKS = false
            STARTD_DETECT_GPUS =
            FILETRANSFER_PLUGINS =
            STARTER_LIST = STARTER
            BASE_CGROUP =
            MOUNT_UNDER_SCRATCH =
            JOB_RENICE_INCREMENT = 0
            UPDATE_INTERVAL = 2
            SCHEDD_MIN_INTERVAL = 1
            NEGOTIATOR_INTERVAL = 2
            NEGOTIATOR_MIN_INTERVAL = 1
            NEGOTIATOR_CYCLE_DELAY = 1
        """)
        pool = HTCondor(host, config)
        master = servers.start(pool.command("condor_master", "-f"))
        master.until((folder / "spool/.schedd_address").exists)
        yield pool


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


def python_as_here(**more):
    """A command that starts Python as in this process, from a shell with no settings but `more`.

    Another BLAS kernel would round differently, as another processor does.
    """
    names = ("PYTHONPATH", "NUMBA_", "OPENBLAS_")
    env = {name: value for name, value in os.environ.items() if name.startswith(names)} | more
    return shlex.join(["env", *map("=".join, env.items()), sys.executable])


def assert_only_tls_on_loopback(processes, servers):
    """`processes` listen on that many ports, on loopback, and each answers as TLS does."""
    addresses = listening(processes)
    assert [host for host, _ in addresses] == ["127.0.0.1"] * servers, addresses
    for address in addresses:
        with socket.create_connection(address, timeout=60) as plain:
            context = ssl.create_default_context()
            with pytest.raises(ssl.SSLCertVerificationError, match=r"self.signed"):
                context.wrap_socket(plain, server_hostname="dask-internal")
