"""Commands and workers as processes of their own, which a test may pause or kill."""

import asyncio
import contextlib
import functools
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

import dask.config
import psutil
from distributed import LocalCluster, Worker

#: Long enough for a busy machine to compile the kernels. A test that passes never waits for it.
PATIENCE = 180


def wait_until(condition, what="the condition", every=0.01):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every)
    return result


@functools.cache
def _forks():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["faults.warm"])
    path = filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parent.parent)])
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(path)):
        forkserver.ensure_running()
    return context


def _in_child(log, env, function, *arguments):
    os.setsid()
    os.chdir(log.parent)
    os.environ.update(env)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    function(*arguments)


def command_line(arguments, config):
    from sparsesweep.workflows.cli.main import main

    sys.argv = ["sparsesweep", *arguments]
    with dask.config.set(config):
        main()


def impatient_run(spec, store):
    """A run that names a slow call sooner than a user's would."""
    with mock.patch("sparsesweep.pipeline.execution.worker.SLOW_SECONDS", 0.5):
        command_line(["run", str(spec), "--store", str(store)], {})


def limited_run(spec, store, spare):
    """A run on four workers, in a process that may map only `spare` more bytes."""
    most = psutil.Process().memory_info().vms + spare
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    command_line(["run", str(spec), "--store", str(store), "--workers", "4"], {})


def worker(address, fault):
    if fault == "other version":
        sys.modules["sparsesweep.pipeline.execution.remote"].code_fingerprint = lambda: "0ther"
    elif fault == "no sparsesweep":
        sys.modules.update(dict.fromkeys(name for name in sys.modules if "sparsesweep" in name))
    elif fault == "own disk":
        Path("node").mkdir()
        os.chdir("node")

    async def serve():
        given = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "nthreads": 1}
        async with Worker(address, **given, local_directory=".") as running:
            await running.finished()

    asyncio.run(serve())


def scheduler(**options):
    """A scheduler in this process, with no workers."""
    given = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 51}
    return LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False} | options, **given)


class Child:
    """A process that leads a process group, with all its output in the file `log`."""

    def __init__(self, log, pid, poll):
        self.log, self.pid, self.poll = log, pid, poll

    @classmethod
    def fork(cls, log, env, function, *arguments):
        log.touch()
        process = _forks().Process(target=_in_child, args=(log, env, function, *arguments))
        process.start()
        return cls(log, process.pid, lambda: process.exitcode)

    @classmethod
    def start(cls, log, env, command):
        with log.open("a") as file:
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                cwd=log.parent,
                env=os.environ | env,
                start_new_session=True,
            )
        return cls(log, process.pid, process.poll)

    @property
    def alive(self):
        return self.poll() is None

    @property
    def output(self):
        return self.log.read_text()

    def family(self):
        """The process and its descendants."""
        with contextlib.suppress(psutil.NoSuchProcess):
            if self.alive:
                return [parent := psutil.Process(self.pid), *parent.children(recursive=True)]
        return []

    def send(self, number):
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self):
        """The exit status."""
        wait_until(lambda: not self.alive, f"the end of {self.log}")
        return self.poll()

    def until(self, condition):
        """Wait for something that must happen while this process runs."""
        wait_until(lambda: condition() or not self.alive, f"progress in {self.log}")
        assert self.alive, self.output

    def ends_with(self, status):
        """The output, once the process has ended with `status` and no traceback."""
        assert self.wait() == status, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def kill(self):
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        self.wait()


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def listening(processes):
    """The host and port of each socket on which `processes` listen."""
    sockets = (socket for process in processes for socket in process.net_connections())
    return [tuple(socket.laddr) for socket in sockets if socket.status == psutil.CONN_LISTEN]
