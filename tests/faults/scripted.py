"""A plug-in solver that files beside it tell when to raise, crash or wait. It logs each call."""

import os
import signal
import time
import zlib
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def orders(name):
    try:
        return (HERE / name).read_text().split()
    except FileNotFoundError:
        return []


def solve(A, y, s, scale=1):
    trial = str(zlib.crc32(y.tobytes()))
    with (HERE / "calls").open("a") as log:
        log.write(f"{trial}:{os.getpid()}\n")
    while trial in orders("hold"):
        time.sleep(0.01)
    for seconds in orders("sleep"):
        time.sleep(float(seconds))
    if trial in orders("raise"):
        raise RuntimeError("scripted failure")
    if trial in orders("crash"):
        os.kill(os.getpid(), signal.SIGKILL)
    scores = scale * A.T @ y / len(y)
    return scores * (np.abs(scores) >= np.sort(np.abs(scores))[-s])
