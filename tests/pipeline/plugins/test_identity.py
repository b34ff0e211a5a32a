"""Which edits change a plug-in's hash, and what a worker gets in place of its files."""

import functools
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import Lasso

from sparsesweep.pipeline.plugins.loading import load_plugin
from sparsesweep.pipeline.plugins.modules import is_users_file
from sparsesweep.solvers import InputError

FILES = {
    "mine.py": '''"""My solvers."""
import functools
import numpy as np
from config import STEPS, TABLE
from tools.deep import scale

GAIN = 1.0  # tuned
REGISTRY = {}
np.seterr(under="ignore")

def register(function):
    REGISTRY[function.__name__] = function
    return function

@register
def listed(): return 3

class Model:
    size = 7

class Spare:
    size = 8

model = Model()

def helper(x): return x + 0.5
def inner(A, y, f=helper): return f(scale(A.T @ y))

def solve(A, y, s):
    """Correlate."""
    return GAIN * inner(A, y) * STEPS * TABLE["a"] * model.size * REGISTRY["listed"]()

@functools.cache
def other(A, y, s):
    return np.zeros(A.shape[1])

if __name__ == "__main__":
    print(other, 11)
''',
    "config.py": "STEPS = 5  # few\nTABLE = {'a': 2}\ndef unused(): return 1\n",
    "tools/deep.py": "def scale(x):\n    return x / 30\n",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tools").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize("call", ["mine.py:solve", "mine:solve"])
@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("mine.py", "GAIN = 1.0", "GAIN = 2.0", True),
        ("mine.py", "A.T @ y", "A.T @ -y", True),
        ("mine.py", "x + 0.5", "x + 0.6", True),
        ("mine.py", "size = 7", "size = 9", True),
        ("mine.py", "return 3", "return 4", True),
        ("mine.py", "under=", "over=", True),
        ("config.py", "5", "6", True),
        ("config.py", "'a': 2", "'a': 3", True),
        ("config.py", "return 1", "return 2", True),
        ("tools/deep.py", "30", "31", True),
        ("config.py", "# few", "# many", False),
        ("mine.py", "# tuned", "\n\n# by hand", False),
        ("mine.py", '"""Correlate."""', "", False),
        ("mine.py", "My solvers", "Our solvers", False),
        ("mine.py", "np.zeros", "np.ones", False),
        ("mine.py", "size = 8", "size = 9", False),
        ("mine.py", "other, 11", "other, 12", False),
        (
            "mine.py",
            "class Spare",
            "import json, math\ndef more(): return math.e\nclass Spare",
            False,
        ),
    ],
)
def test_edits_that_change_the_hash(folder, call, file, old, new, counts):
    with np.errstate():
        before = load_plugin(call, folder).sha256
        (folder / file).write_text(FILES[file].replace(old, new))
        assert (load_plugin(call, folder).sha256 != before) == counts


def test_a_module_that_was_imported_before_its_edit_is_read_again(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    stale = __import__("config")
    (folder / "config.py").write_text(FILES["config.py"].replace("5", "0"))
    assert not load_plugin("mine.py:solve", folder).function(np.eye(2), np.ones(2), 1).any()
    assert sys.modules.pop("config") is stale


def in_another_process(plugin, expression):
    script = "import pickle, sys, numpy as np; f = pickle.load(sys.stdin.buffer).function"
    command = [sys.executable, "-c", f"{script}; print({expression})"]
    return subprocess.check_output(command, input=pickle.dumps(plugin), cwd="/").decode().strip()


@pytest.mark.parametrize("form", ["mine.py:solve", "mine:solve", "callable"])
def test_a_worker_without_the_files_runs_their_top_level_lines(folder, form, monkeypatch):
    (folder / "mine.py").write_text(FILES["mine.py"].replace('under="ignore"', 'under="raise"'))
    with np.errstate():
        if form == "callable":
            monkeypatch.syspath_prepend(folder)
            form = __import__("mine").solve
        plugin = load_plugin(form, folder)
    expected = plugin.function(np.eye(1), np.ones(1), 1)
    shutil.rmtree(folder)
    found = in_another_process(plugin, "f(np.eye(1), np.ones(1), 1), np.geterr()['under']")
    for name in ("mine", "config", "tools", "tools.deep"):
        sys.modules.pop(name, None)
    assert found == f"{expected} raise"


def test_installed_packages_are_known_however_they_reach_the_path(tmp_path):
    (tmp_path / "library").mkdir()
    (tmp_path / "library-1.dist-info").mkdir()
    (tmp_path / "library-1.dist-info/RECORD").write_text("library/core.py,,\nsingle.py,,\n")
    (tmp_path / "linked").symlink_to(np.__path__[0])
    for name in ("library/core.py", "single.py", "linked/__init__.py"):
        assert not is_users_file(str(tmp_path / name))
    assert not is_users_file(os.__file__)
    assert is_users_file(str(tmp_path / "mine.py"))


def test_a_callable_is_hashed_with_all_that_it_reaches(tmp_path):
    def cell(text):  # as a notebook defines it, with no file behind it
        namespace = {"__name__": "__main__"}
        exec(text, namespace)
        return namespace["f"]

    text = "import numpy as np\nP = {'a': 1}\nclass K:\n def g(self): return 2\n"
    text += "W = np.ones(3)\ndef f(A, y, s, k=4):\n return P['a'] * K().g() * W * np.sin(5)"
    edits = ["'a': 1", "return 2", "ones(3", "k=4", "sin(5"]
    functions = [cell(text), *(cell(text.replace(e, e + "0")) for e in edits)]
    functions += [functools.partial(cell(text), k=k) for k in (1, 2)]
    functions += [(lambda m: lambda A, y, s: m.fit(A, y).coef_)(Lasso(a)) for a in (1, 2)]
    hashes = [load_plugin(function, tmp_path).sha256 for function in functions]
    assert len(set(hashes)) == len(functions)
    explained = "\n\n" + text.replace(":\n return P", ":\n 'Solve.'\n # Quickly.\n return P")
    assert load_plugin(cell(explained), tmp_path).sha256 == hashes[0]


def test_a_callables_hash_is_the_same_in_every_process():
    script = """
import logging, threading, numba, sklearn.linear_model as lm
from sparsesweep.pipeline.plugins.loading import load_plugin
LOCK, MODEL, LOG = threading.Lock(), lm.Lasso(), logging.getLogger()
@numba.njit
def fast(x): return x
def f(A, y, s): return LOCK, MODEL, LOG, fast, s in {"a", "b", "c"}
print(load_plugin(f, ".").sha256)
"""
    command = [sys.executable, "-c", script]
    hashes = [
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": k}) for k in "12"
    ]
    assert hashes[0] == hashes[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("mine.py", "file.py:function"),
        ("absent.py:f", "there is no file"),
        ("absent:f", "No module named 'absent'"),
        ("mine.py:absent", "has no function 'absent'"),
        ("broken.py:f", r"ZeroDivisionError.*broken.py, line 1"),
    ],
)
def test_a_bad_call_is_refused(folder, call, message):
    (folder / "broken.py").write_text("1 / 0")
    with pytest.raises(InputError, match=message):
        load_plugin(call, folder)
