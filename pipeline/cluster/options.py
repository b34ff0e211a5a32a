"""Checking a profile's options against Dask's classes, and the safe defaults for them."""

import inspect
import logging
import socket
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

from distributed import Scheduler

from sparsesweep.common.errors import InputError, unknown

#: Dask insists on opening an HTTP port. It opens on loopback, and is closed at once.
LOOPBACK_PORT = "127.0.0.1:0"
PRELOAD = "sparsesweep.pipeline.cluster.preload"
#: Dask logs a traceback for each lost worker. The supervisor says in one line what matters.
QUIET = logging.CRITICAL + 1
_NOT_FOR_USERS = {"self", "loop", "asynchronous", "scheduler", "name", "job_cls"}


def check_keys(given: Any, *classes: type, also: tuple[str, ...] = ()) -> dict[str, Any]:
    """`given`, if it holds only keys that the constructors of `classes` take."""
    if not isinstance(given, Mapping):
        raise InputError(f"expected `key: value` options for {classes[0].__name__}")
    valid = {
        parameter.name
        for base in (base for cls in classes for base in cls.__mro__[:-1])
        for parameter in inspect.signature(
            vars(base).get("__init__", lambda: 0)
        ).parameters.values()
        if parameter.kind != parameter.VAR_KEYWORD
    }
    valid = valid - _NOT_FOR_USERS | {*also}
    for key in given.keys() - valid:
        raise InputError(unknown("key", key, valid))
    return dict(given)


def scheduler_options(given: Any) -> dict[str, Any]:
    """The user's options for a scheduler, with no dashboard unless they give it an address."""
    options = check_keys(given or {}, Scheduler)
    shown = options.get("dashboard", options.get("dashboard_address") is not None)
    address = options.get("dashboard_address") or ("127.0.0.1:8787" if shown else LOOPBACK_PORT)
    return {"port": 0} | options | {"dashboard": shown, "dashboard_address": address}


def loopback_host(scheduler: Scheduler) -> str | None:
    """The scheduler's host, if on loopback. Unless told it, workers listen on every interface."""
    host = socket.getaddrinfo(scheduler.ip, None)[0][4][0]
    return str(host) if scheduler.contact_address is None and ip_address(host).is_loopback else None


def worker_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The user's options for a nanny and its worker, with no HTTP port."""
    options = {"dashboard": False, "dashboard_address": LOOPBACK_PORT, **given}
    for key in "preload", "preload_nanny":
        own = options.get(key) or []
        options[key] = [own, PRELOAD] if isinstance(own, str) else [*own, PRELOAD]
    return options
