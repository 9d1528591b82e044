import copy
import errno
import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest

import nbdebug
from nbdebug.formats.saved_runs.arrays import ArrayPools
from nbdebug.run.active import set_last_run
from nbdebug.run.errors import InputError
from tests.debugging import Case, record_loop, tfdbg
from tests.formats.saved_files import rewrite, verdict
from tests.support import EXAMPLES, record_source

AWKWARD = """\
import numpy as np
a = np.asfortranarray(np.arange(24.0).reshape(2, 3, 4))[..., ::-1].transpose(1, 0, 2) * np.nan
wide = np.broadcast_to(np.arange(3), (10**6, 3))
table = np.zeros(2, [("é名", ">i2"), ("pair", "f4", 2)])
swapped = [np.arange(3).astype(">f8"), np.arange(4).astype(np.dtype(">f8"))]
words = np.array(["a", "\\ud800"]), np.array([b"a\\0b"]), np.array(["x"], np.dtypes.StringDType())
days = np.arange(3).astype("datetime64[D]")
exact = np.longdouble(1) / 3 + np.ones(2, np.longdouble) * 1j
nothing = np.empty((0, 3), np.float16).astype(float).astype(np.int8)
huge = np.array([10**5000, None]), np.ones(3)[np.int64(1) :][range(1)] * float("-inf")
"""


@pytest.fixture(scope="module")
def run():
    return record_loop(till_filter_pass="has_nan")[0]


@pytest.fixture
def path(run, tmp_path):
    nbdebug.save_run(run, tmp_path / "saved.nbdebug")
    return tmp_path / "saved.nbdebug"


def round_trip(run, folder):
    nbdebug.save_run(run, folder / "run", source="all")
    loaded = nbdebug.load_run(folder / "run")
    assert loaded is not run
    assert loaded == run
    return loaded


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("program", EXAMPLES, ids=lambda path: path.stem)
def test_programs_come_back_equal_or_redacted_with_the_same_answers(program, tmp_path):
    run = record_source(program.read_text("utf-8"), budget="2MB")[0]
    loaded = round_trip(run, tmp_path)
    assert [f.message for f in nbdebug.diagnose(loaded)] == [
        f.message for f in nbdebug.diagnose(run)
    ]
    nbdebug.save_run(run, tmp_path / "redacted")
    redacted = nbdebug.load_run(tmp_path / "redacted")
    assert verdict(redacted) == verdict(run)
    for view in ("op", "scope"):
        options = f"{view} -select micros,bytes,float_ops -output none"
        assert str(nbdebug.profile(redacted, options)) == str(nbdebug.profile(run, options))


@pytest.mark.parametrize("options", [{"times": 3}, {"profile": True}, {"no_debug": True}])
def test_every_mode_comes_back_equal(options, tmp_path):
    round_trip(record_loop(**options)[0], tmp_path)


def test_a_graph_run_comes_back_equal(tmp_path):
    run = Case("while_power").watched_run(debug_ops=["DebugIdentity", "DebugNanCount"])
    assert round_trip(run, tmp_path)["power:0"][0] == 16


def test_awkward_values_keep_their_bits_and_memory_order(tmp_path):
    run = record_source(AWKWARD)[0]
    loaded = round_trip(run, tmp_path)
    assert loaded["a"].strides == run["a"].strides
    assert not loaded["a"].flags.writeable
    assert (tmp_path / "run").stat().st_size < 100_000
    assert loaded["table"].dtype.names == ("é名", "pair")


@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "int4"])
def test_types_that_numpy_lacks_keep_their_values(name, tmp_path):
    pytest.importorskip("ml_dtypes")
    run = record_source(f"import numpy as np\nh = np.arange(3).astype(np.dtype('{name}'))")[0]
    loaded = round_trip(run, tmp_path)["h"]
    assert (loaded.dtype.name, loaded.tolist()) == (name, [0, 1, 2])


def test_equality_sees_a_change_anywhere(run):
    def changed(change):
        other = copy.deepcopy(run)
        change(other)
        return other

    assert changed(lambda other: other.tensor("p").summary) == run
    assert changed(lambda other: other.tensor("p").value.fill(0)) != run
    assert changed(lambda other: setattr(other.nodes["logs"].totals, "nanos", -1)) != run
    assert changed(lambda other: other.executions.pop()) != run
    assert changed(lambda other: other.aliases.clear()) != run
    assert run != "run"


def test_the_file_is_json_and_npy(path):
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith(".json"):
                assert json.loads(archive.read(name), parse_constant=pytest.fail)
            else:
                assert np.load(io.BytesIO(archive.read(name)), allow_pickle=False).ndim == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (pickle.dumps([]), "a pickle"),
        (b"\x93NUMPY", "np.load"),
        (b"{}", "not a file"),
    ],
)
def test_foreign_files_are_refused_by_name(content, message, tmp_path):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(InputError, match=f"other: .*{message}"):
        nbdebug.load_run(tmp_path / "other")


def test_other_refusals(path):
    np.savez(path.with_name("arrays.npz"), a=[1])
    with pytest.raises(InputError, match=r"arrays\.npz: .*no manifest"):
        nbdebug.load_run(path.with_name("arrays.npz"))
    with pytest.raises(InputError, match=r"Did you mean .*saved\.nbdebug"):
        nbdebug.load_run(path.with_name("saved"))
    rewrite(path, "manifest.json", lambda text: text.replace(b'"version": 2', b'"version": 3'))
    with pytest.raises(InputError, match=r"saved\.nbdebug: .*version 3.*Upgrade"):
        nbdebug.load_run(path)


def test_a_file_that_unpacks_past_the_limit_is_not_unpacked(path, monkeypatch):
    rewrite(path, "arrays/0.npy", lambda _: bytes(2_000_000))
    monkeypatch.setattr(zipfile.ZipFile, "open", pytest.fail)
    with pytest.raises(InputError, match="the limit is 1,000,000"):
        nbdebug.load_run(path, limit="1MB")


@pytest.mark.parametrize("header", [("<f8", (2**40,)), ("|O", (1,))])
def test_an_arrays_header_is_not_trusted(path, header):
    member = io.BytesIO()
    fields = {"descr": header[0], "fortran_order": False, "shape": header[1]}
    np.lib.format.write_array_header_1_0(member, fields)
    rewrite(path, "arrays/0.npy", lambda _: member.getvalue() + pickle.dumps([1]), sign=True)
    with pytest.raises(InputError, match=r"damaged.*(header|pickle)"):
        nbdebug.load_run(path)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_older_file_whole(path, run, error, monkeypatch):
    def fail(*_):
        raise error

    before = path.read_bytes()
    monkeypatch.setattr(ArrayPools, "write", fail)
    with pytest.raises(type(error)):
        nbdebug.save_run(record_loop()[0], path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_saving_to_a_folder_is_refused(run, tmp_path):
    with pytest.raises(InputError, match="Name a file"):
        nbdebug.save_run(run, tmp_path)


def test_loading_never_displaces_a_recording(path, run):
    set_last_run(None)
    for _ in range(2):
        assert nbdebug.load_run(path) is nbdebug.last_run()
    set_last_run(run)
    assert nbdebug.load_run(path) is not nbdebug.last_run()


def test_the_magic_saves_the_whole_text_only_when_asked(tmp_path):
    run = record_source("import numpy as np\na = np.ones(2)  # hunter2")[0]
    for flag, is_whole in [("", False), ("--source all", True)]:
        tfdbg(run, f"save {tmp_path / 'run'} {flag}")
        assert (nbdebug.load_run(tmp_path / "run") == run) is is_whole
    with pytest.raises(InputError, match="Did you mean all"):
        nbdebug.save_run(run, tmp_path / "run", source="al")


def test_a_run_with_no_text_to_hide_comes_back_equal_by_default(path, run):
    assert nbdebug.load_run(path) == run


def test_a_run_that_could_not_be_loaded_is_not_saved(path):
    run, before = record_loop()[0], path.read_bytes()
    run.mode = "verbose"
    with pytest.raises(InputError, match=r"not saved: in run\.mode, 'verbose' is not one of"):
        nbdebug.save_run(run, path)
    assert path.read_bytes() == before
