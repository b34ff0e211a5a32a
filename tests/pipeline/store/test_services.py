"""Stores in a real MinIO, and on a disk that really fills up."""

import subprocess
import sys

import pytest
from faults.bench import files
from faults.services import SECRET

pytestmark = pytest.mark.service


def with_s3(bench, code):
    script = f"import s3fs; s3 = s3fs.S3FileSystem(); {code}"
    return bench.start([sys.executable, "-c", script]).ends_with(0)


def test_run_resume_query_and_repair_in_minio(bench, cluster, minio, unbroken):
    bench.env, url = minio, "s3://results/sweep.zarr"
    bench.order("raise", unbroken.trials[3])
    bench.write_spec(seeds=12)
    bench.run("--store", url, "--workers", 1).ends_with(1)
    bench.write_spec()
    bench.order("hold", unbroken.trials[12])
    driver = bench.run("--store", url, "--workers", 1)
    driver.until(lambda: unbroken.trials[12] in bench.calls)
    assert "seed=3: RuntimeError" in bench.command("status", url).ends_with(0)
    assert f"process {driver.pid}" in bench.run("--store", url).ends_with(2)
    driver.kill()

    for order in ("hold", "raise"):
        bench.order(order)
    bench.worker(cluster)
    output = bench.run("--store", url, "--cluster", cluster.scheduler_address).ends_with(0)
    assert "9 trials to compute" in output
    bench.run().ends_with(0)
    remote, local = (bench.command("query", store, "l2_error") for store in (url, bench.store))
    assert remote.ends_with(0) == local.ends_with(0)

    with_s3(bench, f"a, b = s3.glob('{url}/l2_error/c.*')[:2]; s3.rm(a); s3.pipe(b, b'junk!')")
    assert "is missing" in bench.command("query", url, "l2_error").ends_with(2)
    assert "corrupt" in bench.command("verify", url).ends_with(1)
    bench.command("verify", url, "--repair", "--spec", bench.spec).ends_with(0)
    with_s3(bench, f"s3.get('{url}', 'copy', recursive=True)")
    assert unbroken.matches(bench.folder / "copy")
    assert [name for name, data in files(bench.folder).items() if SECRET.encode() in data] == []


def test_a_wrong_key_a_missing_bucket_and_a_prefix_in_use(bench, minio):
    bench.env = minio | {"AWS_SECRET_ACCESS_KEY": "hunter2"}
    output = bench.run("--store", "s3://results/new.zarr").ends_with(2)
    assert "s3://results/new.zarr" in output
    assert "hunter2" not in output
    bench.env = minio
    assert "bucket does not exist" in bench.run("--store", "s3://mistyped/a.zarr").ends_with(2)
    with_s3(bench, "s3.pipe('results/taken/notes.txt', b'mine')")
    assert "something else" in bench.run("--store", "s3://results/taken").ends_with(2)


def test_a_disk_that_fills_up_during_a_run(bench, unbroken):
    (disk := bench.folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=True)
    try:
        bench.order("hold", unbroken.trials[12])
        driver = bench.run("--store", store := disk / "sweep.zarr", "--workers", 1)
        driver.until(lambda: unbroken.trials[12] in bench.calls)
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(2**21))
        bench.order("hold")
        assert f"cannot write {store}/" in driver.ends_with(2)
        assert "0.0 B free" in bench.run("--store", store).ends_with(2)
        (disk / "filler").unlink()
        bench.run("--store", store, "--workers", 1).ends_with(0)
        assert unbroken.matches(store)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_disk_with_too_few_inodes(bench):
    (disk := bench.folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "nr_inodes=100", "tmpfs", disk], check=True)
    try:
        assert "inodes free" in bench.run("--store", disk / "sweep.zarr").ends_with(2)
        assert not any(disk.iterdir())
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
