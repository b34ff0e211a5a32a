"""TLS between the driver and the workers of one run, and the keys by which they know each other."""

import contextlib
import copy
import ssl
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Security

from sparsesweep.pipeline.cluster.options import check_keys

WORKER_FIELDS = ("tls_ca_file", "tls_worker_cert", "tls_worker_key")
#: How far a node's clock may lag. This covers a clock that is set for the wrong time zone.
_CLOCK_SKEW = timedelta(days=2)


def _clearing_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(socket: ssl.SSLSocket, *arguments: Any, **options: Any) -> Any:
        try:
            return method(socket, *arguments, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with contextlib.suppress(ssl.SSLError):  # Python clears the queue as it raises this
                    socket.context.set_ciphers("")
            raise

    return call


class _Socket(ssl.SSLSocket):
    do_handshake = _clearing_errors(ssl.SSLSocket.do_handshake)
    read = _clearing_errors(ssl.SSLSocket.read)
    send = _clearing_errors(ssl.SSLSocket.send)


def isolate_errors() -> None:
    """Keep one broken connection from breaking all the others of this process's event loop.

    Python leaves a system error in OpenSSL's queue for the thread, and then raises it again on
    every socket that has to wait: https://github.com/python/cpython/issues/148594.
    """
    ssl.SSLContext.sslsocket_class = _Socket


def read_security(given: Any) -> Security | None:
    """Keys made for this run (true), none (false), or the options of `distributed.Security`."""
    isolate_errors()
    if isinstance(given, bool):
        return _temporary() if given else None
    return Security(**check_keys(given, Security, also=Security.__slots__))


def _temporary() -> Security:
    """Dask's `Security.temporary` is valid only from this instant, which a slow clock refuses."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=dask-internal")
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - _CLOCK_SKEW,
        not_valid_after=now + timedelta(days=365),
    ).add_extension(x509.SubjectAlternativeName([x509.DNSName("dask-internal")]), critical=False)
    pem = serialization.Encoding.PEM
    public = certificate.sign(key, hashes.SHA256()).public_bytes(pem).decode()
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    fields = {"tls_ca_file": public}
    for role in ("client", "scheduler", "worker"):
        fields |= {f"tls_{role}_cert": public, f"tls_{role}_key": private.decode()}
    return Security(require_encryption=True, **fields)


def with_key_files(security: Security, folder: Path) -> Security:
    """`security`, with the workers' keys in files, since a job's command line names them."""
    security = copy.copy(security)
    for name in WORKER_FIELDS:
        if "\n" in (text := getattr(security, name) or ""):
            (folder / name).write_text(text)
            setattr(security, name, str(folder / name))
    return security
