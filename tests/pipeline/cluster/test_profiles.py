"""Reading and checking profiles. Nothing is started."""

import json
from pathlib import Path

import pytest

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.cluster import batch
from sparsesweep.pipeline.cluster.connect import KINDS, connect, find_profile
from sparsesweep.pipeline.cluster.profiles import BUILT_IN
from sparsesweep.pipeline.cluster.scaling import take_scaling
from sparsesweep.pipeline.io.documents import read_yaml

SLURM = {"kind": "slurm", "cores": 4, "memory": "1GB"}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _submit_commands(monkeypatch):
    monkeypatch.setattr(batch.shutil, "which", lambda command: command)


def write(profiles, name="cluster.yaml"):
    Path(name).write_text(json.dumps(profiles))
    return Path(name)


@pytest.mark.usefixtures("_submit_commands")
def test_the_built_in_profiles_are_valid_and_cover_every_kind(tmp_path):
    assert {find_profile(name, None).kind for name in read_yaml(BUILT_IN)} == KINDS.keys()
    assert list(tmp_path.iterdir()) == []


def test_the_file_given_comes_before_the_one_here_and_the_built_in():
    assert find_profile("local", None).threads is None
    write({"local": {"kind": "threads", "num_workers": 3}})
    other = write({"local": {"kind": "Threads", "num-workers": 5}}, "other.yaml")
    assert find_profile("local", None).threads == 3
    assert find_profile("local", other).threads == find_profile(None, other).threads == 5
    with connect("local", None) as client:
        assert client is None


def test_a_name_is_needed_only_where_there_is_a_choice():
    threads = {"kind": "threads"}
    assert find_profile(None, write({"a": threads, "default": threads})).name == "default"
    with pytest.raises(InputError, match="choose a profile with --cluster: a, b"):
        find_profile(None, write({"a": threads, "b": threads}))
    with pytest.raises(InputError, match="did you mean 'slurm'"):
        find_profile("slrum", BUILT_IN)


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:8786", "127.0.0.1:8786"])
def test_an_address_is_a_profile(address):
    assert find_profile(address, None).options == {"address": address}


@pytest.mark.usefixtures("_submit_commands")
@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ("slurm", "needs a `kind`"),
        ({"kind": "slurn"}, "did you mean 'slurm'"),
        ({"kind": "threads", "num_workers": 0}, "num_workers is 0"),
        ({"kind": "processes", "n_worker": 2}, "did you mean 'n_workers'"),
        ({"kind": "processes", "n_workers": 0}, "n_workers: n is 0"),
        ({"kind": "slurm", "cores": 4}, "cores and memory"),
        (SLURM | {"waltime": "1:00"}, "did you mean 'walltime'"),
        (SLURM | {"memory": "lots"}, "lots"),
        (SLURM | {"processes": 8}, "must not exceed cores"),
        (SLURM | {"job_script_prologue": "module load python"}, "must be a list"),
        (SLURM | {"job_extra_directives": {"qos": "long"}}, "must be a list"),
        (SLURM | {"kind": "htcondor", "job_extra_directives": ["a = 1"]}, "`key: value` pairs"),
        (SLURM | {"scale": {"jobs": 2}, "adapt": {"maximum_jobs": 3}}, "only one of"),
        (SLURM | {"scale": {"jobs": 10**6}}, "the limit is"),
        (SLURM | {"adapt": {"minimum_jobs": 2}}, "needs maximum_jobs"),
        (SLURM | {"adapt": {"maximum": 2, "target_duration": "soon"}}, "must be a time"),
        (SLURM | {"scheduler_options": {"hots": "a"}}, "did you mean 'host'"),
        (SLURM | {"shared_temp_directory": "nowhere"}, "no folder nowhere"),
        (SLURM | {"security": "yes"}, "options for Security"),
        ({"kind": "ssh"}, "'hosts' is missing"),
        ({"kind": "ssh", "hosts": ["a", "b"], "remote_python": ["python"]}, "one entry for each"),
        ({"kind": "scheduler"}, "either `address` or `scheduler_file`"),
        ({"kind": "scheduler", "scheduler_file": "gone.json"}, "no scheduler_file"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(profile, message):
    with pytest.raises(InputError, match=f"'mine'.*{message}"):
        find_profile("mine", write({"mine": profile}))


def test_a_missing_submit_command_is_refused_before_anything_is_written(bench):
    bench.env["PATH"] = str(bench.folder)
    assert "sbatch is not on the PATH" in bench.run("--cluster", "slurm").ends_with(2)
    assert not bench.store.exists()


def test_a_password_is_not_repeated_in_an_error():
    profile = {"kind": "ssh", "hosts": ["a"], "connect_options": [{"password": "hunter2"}, {}]}
    with pytest.raises(InputError, match="connect_options") as refusal:
        find_profile(None, write({"mine": profile}))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("given", "jobs"),
    [
        ({}, [1, 1, 1, 1]),
        ({"scale": {"jobs": 3}}, [3, 3, 3, 3]),
        ({"scale": {"cores": 17}}, [3, 3, 3, 3]),
        ({"n_workers": 5}, [2, 2, 2, 2]),
        ({"adapt": {"maximum_jobs": 9}}, [0, 1, 3, 9]),
        ({"adapt": {"minimum": 8, "maximum": 40, "target_duration": "20s"}}, [2, 2, 7, 10]),
    ],
)
def test_how_many_jobs_of_four_workers_on_eight_cores(given, jobs):
    scaling = take_scaling(given, workers=4, cores=8)
    assert [scaling.jobs_for(seconds) for seconds in (0, 1, 1000, 1e6)] == jobs
