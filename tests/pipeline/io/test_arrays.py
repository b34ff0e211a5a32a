import gzip
import pickle
import struct

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file

from sparsesweep.common.errors import InputError
from sparsesweep.pipeline.io.matrix import read_matrix, read_targets

A = np.array([[1 / 3, 0, -2], [0, 5, 0], [7, 0, 0], [0, 1e-300, 3]])
Y = np.array([1.0, 2, 3, 5])
SPARSE = scipy.sparse.csc_array(A)
HUGE = scipy.sparse.csc_array(([1.0], ([0], [0])), shape=(10**6, 10**5))


def save_v73(path, variables):
    """MATLAB's layout in HDF5: arrays in column order, and sparse ones as groups."""

    def stored(array):
        if array.dtype.kind != "c":
            return array
        return np.rec.fromarrays([array.real, array.imag], names=["real", "imag"])

    def put(group, name, value):
        if isinstance(value, dict):
            node = group.create_group(name)
            for field in value:
                put(node, field, value[field])
        elif scipy.sparse.issparse(value):
            node = group.create_group(name)
            node["data"] = stored(value.data)
            node["ir"], node["jc"] = value.indices.astype("u8"), value.indptr.astype("u8")
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        else:
            node = group.create_dataset(name, data=stored(np.atleast_2d(value).T))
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
    with pytest.warns(UserWarning, match="format 3.0"):
        np.save(tmp_path / "a.npy", np.array([(1, 2.5)], [("α", "i4"), ("dose", "f4")]))
    matrix = read_matrix(tmp_path / "a.npy")
    assert (matrix.values.tolist(), matrix.columns) == ([[1, 2.5]], ("α", "dose"))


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
        ("a.xlsx", lambda path: path.touch(), "damaged"),
        ("a.pkl", lambda path: path.write_bytes(pickle.dumps(A)), "not text .* nor named .npy"),
        ("a.npy", lambda path: np.save(path, A.astype(str)), "not numbers"),
        ("a.npy", lambda path: np.save(path, np.ones((2, 2, 2))), "3 dimensions"),
        ("a.npy", lambda path: np.save(path, np.ones((0, 2))), "empty"),
        ("a.npy", lambda path: np.save(path, [[1, 2], [np.nan, 3]]), "row 2, column 1 is NaN"),
        ("a.npy", save_twice, "more data follows"),
        ("a.mat", lambda path: path.write_text("# name: c\n# type: cell\n"), "save -v7"),
        (
            "a.npz",
            lambda path: scipy.sparse.save_npz(path, SPARSE * np.inf),
            "row 1, column 1 is inf",
        ),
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
        ("coordinate complex general\n2 2 1\n1 1 1", "3 numbers, not 4"),
        ("array real symmetric\n2 2\n1\n3", "promises 3 entries, but 2"),
    ],
)
def test_matrix_market_entries_are_never_misread(tmp_path, text, message):
    (tmp_path / "a.mtx").write_text(f"%%MatrixMarket matrix {text}")
    with pytest.raises(InputError, match=message):
        read_matrix(tmp_path / "a.mtx")


Z = A + 1j * A[::-1]
SAVERS = {
    "a.npz": scipy.sparse.save_npz,
    "a.mat": lambda path, matrix: scipy.io.savemat(path, {"A": matrix}),
    "v73.mat": lambda path, matrix: save_v73(path, {"A": matrix}),
    "a.mtx": scipy.io.mmwrite,
}
DENSE_SAVERS = SAVERS | {"a.npz": np.savez, "a.npy": np.save, "a.txt": np.savetxt}


@pytest.mark.parametrize("name", DENSE_SAVERS)
def test_complex_arrays(tmp_path, name):
    DENSE_SAVERS[name](tmp_path / name, Z)
    assert_array_equal(read_matrix(tmp_path / name, sparse=True).values, Z, strict=True)
    assert_array_equal(read_matrix(tmp_path / name, drop=1).values, Z[:, [0, 2]])


@pytest.mark.parametrize("name", SAVERS)
def test_a_sparse_file_stays_sparse_only_if_asked(tmp_path, name):
    path = tmp_path / name
    SAVERS[name](path, scipy.sparse.csc_array(Z))
    assert_array_equal(read_matrix(path).values, Z, strict=True)
    assert_array_equal(read_matrix(path, sparse=True, drop=[0]).values.toarray(), Z[:, 1:])
    SAVERS[name](path, HUGE)
    assert (read_matrix(path, sparse=True).values != HUGE).nnz == 0


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
def test_a_hermitian_matrix_market_file_with_one_percent_sign(tmp_path, form):
    path, square = tmp_path / "a.mtx", Z[:3] + Z[:3].conj().T
    scipy.io.mmwrite(path, form(square), symmetry="hermitian")
    path.write_bytes(path.read_bytes()[1:])
    assert_array_equal(read_matrix(path).values, square)


def test_matlab_objects_beside_the_matrix_are_passed_over(tmp_path):
    def tagged(code, payload):
        return struct.pack("<2I", code, len(payload)) + payload.ljust(
            -(-len(payload) // 8) * 8, b"\0"
        )

    def opaque(name, kind):
        ids = [
            (6, struct.pack("<2I", 13, 0)),
            (5, struct.pack("<2i", 1, 1)),
            (1, b""),
            (6, bytes(4)),
        ]
        parts = [(6, struct.pack("<2I", 17, 0)), (1, name), (1, b"MCOS"), (1, kind)]
        parts.append((14, b"".join(tagged(*part) for part in ids)))
        return tagged(14, b"".join(tagged(*part) for part in parts))

    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"A": A})
    saved = path.read_bytes()
    path.write_bytes(saved[:128] + opaque(b"t", b"table") + opaque(b"s", b"string") + saved[128:])
    assert_array_equal(read_matrix(path).values, A)
    assert_array_equal(read_matrix(path, variable="A").values, A)


OCTAVE = {
    "matrix\n# rows: 2\n# columns: 2\n 1 2\n 3 4.5": [[1, 2], [3, 4.5]],
    "diagonal matrix\n# rows: 2\n# columns: 3\n1.5\n2": [[1.5, 0, 0], [0, 2, 0]],
    "int32 matrix\n# ndims: 2\n 2 2\n  1\n  3\n  2\n  4": [[1, 2], [3, 4]],
    "complex matrix\n# rows: 1\n# columns: 2\n (1,2) (3,-4)": [[1 + 2j, 3 - 4j]],
    "sparse matrix\n# nnz: 2\n# rows: 2\n# columns: 3\n2 1 5\n1 2 7": [[0, 7, 0], [5, 0, 0]],
}


@pytest.mark.parametrize("name", ["a.mat", "a.txt"])
@pytest.mark.parametrize("block", OCTAVE)
def test_octave_text_is_read_by_its_headers(tmp_path, name, block):
    path, text = tmp_path / name, f"# Created by Octave\n# name: A\n# type: {block}\n\n\n"
    path.write_text(text)
    assert_array_equal(read_matrix(path).values, OCTAVE[block])
    note = "# name: note\n# type: string\n# elements: 1\n# length: 2\nhi\n\n\n"
    path.write_text(text + note + text.replace("name: A", "name: B").partition("\n")[2])
    with pytest.raises(InputError, match=r"set `variable` to 'A' .* or 'B'"):
        read_matrix(path)
    assert_array_equal(read_matrix(path, variable="B").values, OCTAVE[block])


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_holds_a_matrix_and_its_labels(tmp_path, zero_based):
    path = tmp_path / "train"
    dump_svmlight_file(A, Y, str(path), zero_based=zero_based, comment="note", query_id=[1] * 4)
    matrix = read_matrix(path)
    assert_array_equal(matrix.values, A)
    assert_array_equal(matrix.labels, Y)
    assert_array_equal(read_targets(path, matrix).values[:, 0], Y)


@pytest.mark.parametrize("line", ["1 2:1 2:3", "1,2 1:1", "1 1:x", "1 1:nan", "1:2 3:4", "1 2 3"])
def test_a_bad_libsvm_line_is_named(tmp_path, line):
    (tmp_path / "a.txt").write_text(f"1 1:2 3:4\n{line}\n")
    with pytest.raises(InputError, match="line 2"):
        read_matrix(tmp_path / "a.txt")
