"""TLS sockets on loopback, with a run's own keys."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from sparsesweep.pipeline.cluster.tls import read_security


def connected(security):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        serving = security.get_listen_args("scheduler")["ssl_context"]
        calling = security.get_connection_args("worker")["ssl_context"]
        server = pool.submit(lambda: serving.wrap_socket(listener.accept()[0], server_side=True))
        return calling.wrap_socket(
            socket.create_connection(listener.getsockname())
        ), server.result()


def test_a_broken_connection_leaves_the_others_alone():
    security = read_security(True)
    (broken, peer), (healthy, other) = connected(security), connected(security)
    with broken, peer, healthy, other:
        other.send(b"x")
        assert healthy.recv(1) == b"x"  # this ends the handshake, which would clear errors itself
        socket.socket.shutdown(broken, socket.SHUT_WR)
        with pytest.raises((BrokenPipeError, ssl.SSLError)):
            broken.send(b"lost")
        healthy.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)
