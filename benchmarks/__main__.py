"""Print one table for the jobs named (default: all). A job is ``rows()`` in benchmarks/jobs/."""

import argparse
import importlib
import os
import pkgutil
from unittest import mock

from threadpoolctl import threadpool_info

from benchmarks import jobs
from benchmarks.harness import Row


def amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def line(row: Row) -> str:
    if row.peer:
        ratio = row.theirs / row.ours
        cells = [
            f"{row.peer}, {amount(row.theirs, row.unit)}",
            f"{ratio:,.2f}×",
            f"{row.target:g}×",
        ]
        met = ratio >= row.target
    else:
        cells, met = ["", "", f"under {amount(row.target, row.unit)}"], row.ours < row.target
    cells[-1] += "" if met else " **missed**"
    first_call = "" if row.first_call is None else amount(row.first_call, "s")
    return "| " + " | ".join([row.job, amount(row.ours, row.unit), *cells, first_call]) + " |"


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(jobs.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(names))
    chosen = parser.parse_args().jobs or names
    print("| job | ours | peer | ratio | target | first call |\n" + "| --- " * 6 + "|")
    for name in chosen:
        # Dask leaves settings for malloc in the environment, which would slow a later job's peer.
        with mock.patch.dict(os.environ):
            for row in importlib.import_module(f"benchmarks.jobs.{name}").rows():
                print(line(row), flush=True)
    print()
    for pool in threadpool_info():
        if pool["user_api"] == "blas":
            owner = pool["filepath"].split("/")[-2]
            print(f"BLAS of {owner}: {pool['version']}, kernel {pool.get('architecture')}")


if __name__ == "__main__":
    main()
