"""YAML and paths, as users type them."""

from pathlib import Path
from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

from sparsesweep.pipeline.io.documents import read_yaml
from sparsesweep.pipeline.io.paths import user_path
from sparsesweep.workflows.cli.options import path_argument, path_option


@pytest.mark.parametrize("case", [str.lower, str.title, str.upper])
@pytest.mark.parametrize("word", ["yes", "on", "no", "off"])
def test_unquoted_words_for_truth_are_booleans_but_not_as_keys(tmp_path, word, case):
    truth, word = word in ("yes", "on"), case(word)
    (tmp_path / "a.yaml").write_text(f"a: {word}\n{word}: [{{b: {word}}}, {word}, '{word}', n, y]")
    expected = {"a": truth, word: [{"b": truth}, truth, word, "n", "y"]}
    assert read_yaml(tmp_path / "a.yaml") == expected


@pytest.mark.parametrize(
    ("typed", "meant"), [("~/a", "home/a"), ("./~/a", "~/a"), ("~$a", "~$a"), ("b/~", "b/~")]
)
def test_a_tilde_means_home_only_where_a_shell_says_so(tmp_path, monkeypatch, typed, meant):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    app, seen = typer.Typer(), [user_path(typed, tmp_path)]

    @app.command()
    def command(
        spec: Annotated[Path, path_argument("SPEC", "")],
        out: Annotated[Path | None, path_option(help="")] = None,
    ):
        seen.extend([spec, out, user_path(spec)])

    CliRunner().invoke(app, [typed, f"--out={typed}"], catch_exceptions=False)
    assert [path.absolute() for path in seen] == [tmp_path / meant] * 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_yaml_as_notepad_saves_it(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("label: café\r\n".encode(encoding))
    assert read_yaml(tmp_path / "a.yaml") == {"label": "café"}


@pytest.mark.parametrize(
    ("text", "cause"), [("a:\u00a01\nb: 2", "no-break"), ("a:\n\t- 1", "tabs"), ("", "empty")]
)
def test_what_cannot_be_seen_in_yaml_is_named(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_bytes(text.encode())
    with pytest.raises(ValueError, match=cause):
        read_yaml(tmp_path / "a.yaml")
