"""``new``, its examples and the tutorial, by the commands that a user is given."""

import inspect
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose

from sparsesweep import pipeline
from sparsesweep.pipeline.io.documents import parse_yaml
from sparsesweep.solvers import niht
from sparsesweep.workflows.cli.main import main
from sparsesweep.workflows.examples import NAMES, image, read_example

DOCS = Path(__file__).parents[2] / "docs"
#: The values that make each example small.
SMALL = {
    "compare": {"seeds": 2, "s_star": [8, 16], "snr_db": [6, 30]},
    "phase": {"seeds": 16, "d": 40, "delta": [0.4, 0.8]},
    "tuned": {"seeds": 20, "population_snr": "{start: 0.05, stop: 6, num: 3, scale: log}"},
    "arrival": {"seeds": 3, "snr_db": [-10, 10]},
    "image": {"seeds": 1, "side": 16, "fraction": [0.25, 0.9], "sigma2": 0.01},
    "spreadsheet": {"seeds": 4, "s_star": [1, 3]},
}


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        line, _, file = line.partition(" > ")
        words = shlex.split(line)
        monkeypatch.setattr(sys, "argv", words + ["--workers", "1"] * (words[1] == "run"))
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        if file:
            Path(file).write_text(output.out, encoding="utf-8")
        return output

    return run


def shrink(name):
    spec = Path(f"{name}.yaml")
    pipeline.load_spec(spec)
    text = spec.read_text(encoding="utf-8")
    for key, value in SMALL[name].items():
        text, count = re.subn(rf"^( *{key}:).*", rf"\1 {value}", text, flags=re.MULTILINE)
        assert count == 1
    spec.write_text(text, encoding="utf-8")


@pytest.mark.parametrize("name", NAMES)
def test_the_commands_that_new_prints_end_in_a_figure(call, name):
    commands = call(f"sparsesweep new {name}").out.splitlines()
    shrink(name)
    outputs = [call(line).out for line in commands]
    figures = re.findall(r"--out (\S+)", " ".join(commands))
    assert figures
    assert all(Path(file).read_bytes().startswith(b"\x89PNG") for file in figures)
    assert (pipeline.open_sweep(f"{name}.zarr").status == 1).any()
    if name == "compare":
        assert re.search(r"\\begin\{tabular\}.*mine.*oracle", Path("compare.tex").read_text(), re.S)
    if name == "tuned":
        assert re.findall(r"^\| ([\d.]+) ", outputs[1], re.MULTILINE) == ["0.05", "0.548", "6"]
    if name == "spreadsheet":
        assert sorted(re.findall(r"dye_\d+", outputs[0])) == ["dye_07", "dye_19", "dye_32"]


def test_the_tutorial_can_be_followed(call):
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```$", page, re.DOTALL | re.MULTILINE):
        if language == "yaml":
            assert parse_yaml(block) == parse_yaml(Path("compare.yaml").read_text("utf-8"))
            shrink("compare")
        if language == "python":
            Path("compare.py").write_text(block, encoding="utf-8")
        for line in re.findall(r"^\$ (sparsesweep .*)", block, re.MULTILINE):
            call(line)
    assert "steps=20" in str(pipeline.read_sources("compare.zarr"))
    assert "mine" in Path("table.tex").read_text()


def test_every_file_belongs_to_a_listed_example(call):
    listed = [line.split()[0] for line in call("sparsesweep new").out.splitlines()]
    assert list(Path().iterdir()) == []
    shipped = {file.stem for file in Path(image.__file__).parent.glob("[a-z]*")}
    assert sorted(listed) == sorted(shipped)


@pytest.mark.parametrize("link", [False, True])
def test_nothing_is_written_if_a_name_is_taken(call, link):
    mine = Path("compare.py")
    mine.symlink_to("gone.py") if link else mine.write_text("mine")
    assert "already has compare.py" in call("sparsesweep new Compare", status=2).err
    assert list(Path().iterdir()) == [mine]
    assert link or mine.read_text() == "mine"


def test_a_mistyped_name_gets_the_nearest(call):
    assert "did you mean 'phase'" in call("sparsesweep new phse", status=2).err


def test_the_haar_transform_is_that_of_pywavelets():
    pixels = np.random.default_rng(0).standard_normal((16, 16))
    expected = pywt.coeffs_to_array(pywt.wavedec2(pixels, "haar"))[0]
    assert_allclose(image.haar(pixels), expected, atol=1e-13)
    assert_allclose(image.haar(expected, inverse=True), pixels, atol=1e-13)


def test_the_full_image_is_recovered_from_a_quarter_of_its_samples():
    A, y, x = image.scan(np.random.default_rng(0), 256, 0.25, 0.0)
    assert A.shape == (256**2 // 4, 256**2)
    estimate = niht(A, y, np.count_nonzero(x), tol=1e-4).coef
    assert np.linalg.norm(estimate - x) < 0.01 * np.linalg.norm(x)


@pytest.mark.parametrize("name", NAMES)
def test_the_docs_give_the_commands_of_each_example(name):
    commands = [f"sparsesweep new {name}", *read_example(name).commands]
    assert "".join(f"$ {line}\n" for line in commands) in (DOCS / "examples.md").read_text("utf-8")


@pytest.mark.parametrize("page", ["examples.md", "tutorial.md"])
def test_the_pictures_exist(page):
    pictures = re.findall(r'<img src="(.*?)"', (DOCS / page).read_text(encoding="utf-8"))
    assert pictures
    assert [picture for picture in pictures if not (DOCS / picture).exists()] == []


def test_the_python_reference_has_every_name_with_its_parameters():
    page = (DOCS / "python.md").read_text(encoding="utf-8")
    rows = dict(re.findall(r"^\| `(\w+)(?:\((.*?)\))?` \|", page, re.MULTILINE))
    assert sorted(rows) == sorted(pipeline.__all__)
    for name in rows.keys() - {"Spec"}:
        parameters = inspect.signature(getattr(pipeline, name)).parameters
        assert re.findall(r"\w+", rows[name]) == list(parameters), name
