import gzip
import pickle

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.matrix import read_matrix, read_targets

A = np.array([[1 / 3, 0, -2], [0, 5, 0], [7, 0, 0], [0, 1e-300, 3]])
Y = np.array([1.0, 2, 3, 5])
SPARSE = scipy.sparse.csc_array(A)
HUGE = scipy.sparse.csc_array(([1.0], ([0], [0])), shape=(10**6, 10**5))


def save_v73(path, variables):
    """MATLAB's layout in HDF5: arrays in column order, and sparse ones as groups."""

    def put(group, name, value):
        if isinstance(value, dict):
            node = group.create_group(name)
            for field in value:
                put(node, field, value[field])
        elif scipy.sparse.issparse(value):
            node = group.create_group(name)
            node["data"] = value.data
            node["ir"], node["jc"] = value.indices.astype("u8"), value.indptr.astype("u8")
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        else:
            node = group.create_dataset(name, data=np.atleast_2d(value).T)
        node.attrs["MATLAB_class"] = np.bytes_("struct" if isinstance(value, dict) else "double")

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)


WRITERS = {
    "a.npy": lambda path: np.save(path, np.asfortranarray(A).astype(">f8")),
    "a.npz": lambda path: np.savez_compressed(path, A, Y, np.array(["text"])),
    "csr.npz": lambda path: scipy.sparse.save_npz(path, SPARSE.tocsr()),
    "coo.npz": lambda path: scipy.sparse.save_npz(path, SPARSE.tocoo()),
    "v4.mat": lambda path: scipy.io.savemat(path, {"A": A}, format="4"),
    "v7.mat": lambda path: scipy.io.savemat(path, {"M": A, "n": 4, "t": "x"}, do_compression=True),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"A": SPARSE}),
    "struct.mat": lambda path: scipy.io.savemat(path, {"P": {"A": SPARSE, "name": "x", "b": Y}}),
    "v73.mat": lambda path: save_v73(path, {"A": A, "y": Y}),
    "struct73.mat": lambda path: save_v73(path, {"P": {"A": SPARSE, "b": Y}}),
    "array.mtx": lambda path: scipy.io.mmwrite(path, A),
    "coordinate.mtx": lambda path: scipy.io.mmwrite(path, SPARSE, comment="a note"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_matrix(tmp_path, name):
    WRITERS[name](tmp_path / name)
    values = read_matrix((tmp_path / name).rename(tmp_path / name.upper())).values
    assert_array_equal(values, A, strict=True)
    assert values.flags.c_contiguous


@pytest.mark.parametrize("name", WRITERS)
def test_half_a_file_is_refused(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        read_matrix(path)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npz", lambda path, arrays: np.savez(path, **arrays)),
        ("a.mat", scipy.io.savemat),
        ("a.mat", save_v73),
    ],
)
def test_one_of_several_variables(tmp_path, name, save):
    path = tmp_path / name
    save(path, {"A": A, "Beta": 2 * A, "y": Y, "x": Y[:3]})
    with pytest.raises(InputError, match=r"set `variable` to 'A' \(4×3\) or 'Beta'"):
        read_matrix(path)
    with pytest.raises(InputError, match="did you mean 'Beta'"):
        read_matrix(path, variable="beta")
    matrix = read_matrix(path, variable="Beta")
    assert_array_equal(matrix.values, 2 * A)
    assert_array_equal(read_targets(path, matrix).values, Y[:, None])


def test_the_fields_of_a_record_array_name_the_columns(tmp_path):
    np.save(tmp_path / "a.npy", np.array([(1, 2.5)], [("age", "i4"), ("dose", "f4")]))
    matrix = read_matrix(tmp_path / "a.npy")
    assert (matrix.values.tolist(), matrix.columns) == ([[1, 2.5]], ("age", "dose"))


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda path: np.save(path, np.array([Trap()]))),
        ("a.npz", lambda path: np.savez(path, A=np.array([Trap()]))),
        ("a.npz", lambda path: np.savez(path, format="csr", shape=[1, 1], data=[Trap()])),
        ("a.npy", lambda path: path.write_bytes(pickle.dumps(Trap()))),
        ("a.npz", lambda path: path.write_bytes(pickle.dumps(Trap()))),
    ],
)
def test_pickles_are_never_loaded(tmp_path, name, save):
    save(tmp_path / name)
    with pytest.raises(InputError, match="pickle"):
        read_matrix(tmp_path / name)


def save_twice(path):
    with path.open("wb") as file:
        np.save(file, A)
        np.save(file, A)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.npy", lambda path: None, "No such file"),
        ("a.xlsx", lambda path: path.touch(), "unknown kind of file"),
        ("a.npy", lambda path: np.save(path, A * 1j), "complex"),
        ("a.npy", lambda path: np.save(path, A.astype(str)), "not real numbers"),
        ("a.npy", lambda path: np.save(path, np.ones((2, 2, 2))), "3 dimensions"),
        ("a.npy", lambda path: np.save(path, np.ones((0, 2))), "empty"),
        ("a.npy", lambda path: np.save(path, [[1, 2], [np.nan, 3]]), "row 2, column 1 is NaN"),
        ("a.npy", save_twice, "more data follows"),
        ("a.mat", lambda path: scipy.io.savemat(path, {"A": A * 1j}), "complex"),
        ("a.mat", lambda path: path.write_text("# Created by Octave"), "save -v7"),
        ("a.npz", lambda path: scipy.sparse.save_npz(path, HUGE), "800.0 GB; the limit"),
        ("a.mat", lambda path: scipy.io.savemat(path, {"A": HUGE}), "800.0 GB; the limit"),
        ("a.mat", lambda path: save_v73(path, {"A": HUGE}), "800.0 GB; the limit"),
        ("a.mtx", lambda path: scipy.io.mmwrite(path, HUGE), "800.0 GB; the limit"),
    ],
)
def test_what_is_no_real_matrix_gets_its_cause(tmp_path, name, save, message):
    save(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_matrix(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.npy", {"header": True}), ("a.csv", {"header": "no"}), ("a.csv", {"skip": -1})],
)
def test_a_wrong_option_is_refused(tmp_path, name, options):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=f"`{next(iter(options))}`"):
        read_matrix(tmp_path / name, **options)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize(("symmetry", "sign"), [("symmetric", 1), ("skew-symmetric", -1)])
def test_matrix_market_symmetries(tmp_path, form, symmetry, sign):
    square = np.random.default_rng(0).integers(-3, 4, (5, 5))
    square += sign * square.T
    scipy.io.mmwrite(tmp_path / "a.mtx", form(square), symmetry=symmetry)
    assert_array_equal(read_matrix(tmp_path / "a.mtx").values, square)


def test_a_compressed_matrix_market_pattern_from_windows(tmp_path):
    text = "\ufeff%%MatrixMarket matrix coordinate pattern general\r\n\r\n2 2 1\r\n2 1 "
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress(text.encode()))
    assert_array_equal(read_matrix(tmp_path / "a.mtx.gz").values, [[0, 0], [1, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate real general\n2 2 1\n1 1 1,5", "'1,5'"),
        ("coordinate real general\n2 2 1\n1 1 1D+02", r"'1D\+02'"),
        ("coordinate real general\n2 2 1\n1 1 1 7", "4 numbers, not 3"),
        ("coordinate real general\n2 2 1\n0 1 2", r"\(0, 1\) is outside"),
        ("coordinate real symmetric\n2 2 2\n2 1 3\n1 2 3", r"\(2, 1\) is given twice"),
        ("coordinate complex general\n2 2 1\n1 1 1 7", "complex"),
        ("array real symmetric\n2 2\n1\n3", "promises 3 entries, but 2"),
    ],
)
def test_matrix_market_entries_are_never_misread(tmp_path, text, message):
    (tmp_path / "a.mtx").write_text(f"%%MatrixMarket matrix {text}")
    with pytest.raises(InputError, match=message):
        read_matrix(tmp_path / "a.mtx")
