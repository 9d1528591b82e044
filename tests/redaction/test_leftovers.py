"""Memory from `np.empty` holds what the process freed. None of it may be passed on."""

import struct

import numpy as np
import pytest

import nbdebug
from nbdebug.display import report
from nbdebug.run.errors import InputError
from tests.formats.saved_files import members_of, verdict
from tests.support import DATA, record_source, run_source

pytestmark = pytest.mark.filterwarnings("ignore")

MARKER = b"hunter2!"
AS_FLOAT = repr(struct.unpack("d", MARKER)[0])[:14].encode()
START = "import numpy as np\nones = np.ones(24)\n"
PART = "free(); buf = np.empty(24); look('buf')\nbuf[:6] = 1.5\n"


def namespace():
    """`free` leaves the marker in the blocks that NumPy gives its next arrays of 24 floats.

    `look` notes whether a variable has it. Neither has a source, so neither is recorded.
    """
    names = {"__name__": "__main__", "np": np, "MARKER": MARKER, "seen": []}
    helpers = """
def free(): [np.frombuffer(MARKER * 24, np.uint8).copy() for _ in range(8)]
def look(name): seen.append(MARKER in globals()[name].tobytes())
"""
    exec(helpers, names)
    return names


def saved(run, tmp_path, **options):
    nbdebug.save_run(run, tmp_path / "run", **options)
    return b"".join(members_of(tmp_path / "run").values())


def assert_withheld(run, tmp_path):
    whole = saved(run, tmp_path, source="all")
    assert MARKER in whole or AS_FLOAT in whole
    assert nbdebug.load_run(tmp_path / "run") == run
    for content in (saved(run, tmp_path), report.section(run).encode()):
        assert MARKER not in content
        assert AS_FLOAT not in content
    loaded = nbdebug.load_run(tmp_path / "run")
    assert [each[:3] for each in verdict(loaded)] == [each[:3] for each in verdict(run)]
    return loaded


@pytest.mark.parametrize(
    "program",
    [
        PART,
        PART + "a = buf[:9]; b = buf.reshape(4, 6).T; c = buf[20]; d = buf[[1, 20]]",
        PART + "a = buf.view(np.uint8); b = np.broadcast_to(buf, (2, 24)); c = buf.tolist()",
        PART + "a = buf.copy()[10:]; b = np.concatenate([buf, ones]); c = buf.astype('>f8')",
        PART + "a = np.zeros(30); a[2:26] = buf; b = a[10:]; a[:3] = 0; np.copyto(ones, buf)",
        PART + "a = buf + 0; b = a[8:] * 1; c = b.max(); d = np.zeros(24); d[:] = a",
        PART + "a = buf[20] * 1; b = buf[[1, 20]] + 0",
        PART + "a = np.where(np.arange(24) < 6, buf * 1, 0)",
        PART + "a = buf * 1; a[6:] = 0; total = a.sum()",
        PART + "for i in range(9):\n    top = buf.max()",
        "m = ones < 0; m[0] = True; free(); a = np.sqrt(ones, where=m); look('a'); b = a + 0",
        PART + "c = buf.copy(); a = c + 0; b = c * 1",
        PART + "c = np.concatenate([buf, ones]); a = c[3:] + 0",
        PART + "d = np.zeros(24); d[:] = buf; e = d + 0",
        PART + "address = buf.ctypes.data; a = buf + 0",
        PART + "a = np.full(3, float(buf[20]))",
        PART + "i = np.zeros(18, 'i8'); i[:] = buf[6:] + 0",
        "m = ones < 0; m[0] = True; free(); a = np.sqrt(ones, where=m); look('a'); b = a[3:] + 0",
        PART + "rows = [row[0] for row in buf.reshape(4, 6)]",
        PART + "buf.flat[7] = 2; np.put(buf, [8], 3); np.add(ones, 1, out=buf, where=ones < 0)",
        PART + "buf.resize(30, refcheck=False); a = buf[::2]",
        PART + "buf[2] = np.nan\ntry:\n    buf @ np.ones(5)\nexcept ValueError:\n    pass",
        PART + "import pandas as pd\nframe = pd.DataFrame({'a': buf}); column = frame['a']",
        "free(); a = np.empty_like(ones); look('a'); a[0] = 1; b = a.T",
        "free(); a = np.ndarray((4, 6)); look('a'); a[0] = 1; b = a[1]; b[0] = 2",
        "free(); a = np.empty(12, 'f8, f8'); look('a'); a['f0'] = 1; b = a[:2]",
        "m = ones < 0; m[0] = True; free(); a = np.sqrt(ones, where=m); look('a'); b = a[3:]",
        "m = ones < 0; m[0] = True; free(); a = np.add(ones, 1, out=None, where=m); look('a')",
        "for i in range(12):\n    free(); a = np.empty(24); a[: 24 - i // 11] = i; b = a[::-1]\n"
        "look('a')",
    ],
)
def test_unwritten_memory_is_not_passed_on(program, tmp_path):
    run, names = record_source(START + program, namespace())
    assert names["seen"] == [True]
    assert_withheld(run, tmp_path)


def test_what_was_written_is_kept(tmp_path):
    program = "head = buf[:6]; one = buf[np.int64(2)]; some = buf[[0, 5]]; twin = head.copy()"
    program += "; unsure = np.roll(buf, 1)"
    loaded = assert_withheld(record_source(START + PART + program, namespace())[0], tmp_path)
    assert [loaded[name].sum() for name in ("head", "one", "some", "twin")] == [9, 1.5, 3, 9]
    assert loaded["buf/final"].tolist() == [1.5] * 6 + [0] * 18
    with pytest.raises(InputError, match=r'never written.*source="all"'):
        loaded["unsure"]


@pytest.mark.parametrize(
    "filling",
    [
        "for k in range(24): a[k] = k",
        "a[:12] = 1; a[12:] = 2",
        "a.fill(2)",
        "np.copyto(a, ones)",
        "np.add(ones, 1, out=a)",
        "np.exp(ones[:12], a[:12]); a.reshape(2, 12)[1] = 1",
        "a = np.sqrt(ones, where=ones < 0); a[ones > 0] = 0",
    ],
)
def test_a_filled_array_is_saved_whole(filling, tmp_path):
    program = f"for i in range(11):\n    a = np.empty(24)\n    {filling}\n    b = a[::-1]"
    run, names = record_source(START + program, namespace())
    saved(run, tmp_path)
    assert np.array_equal(nbdebug.load_run(tmp_path / "run")["b:0[10]"], names["b"])


def test_an_array_from_an_earlier_recording_is_known_again(tmp_path):
    names = record_source(START + PART, namespace())[1]
    run_source("view = buf[4:]", names)
    run = record_source("view[2] = 2; head = buf[:7]", names)[0]
    assert assert_withheld(run, tmp_path)["head"].sum() == 11
    record_source("buf[7:] = 3", names)
    run = record_source("total = buf.sum()", names)[0]
    assert not any(tensor.has_leftovers for tensor in run.all_tensors)


def test_a_checkpoint_is_cleared_and_still_replays(tmp_path):
    loop = "for i in range(6, 12):\n    new = buf[i - 1] * 2\n    buf[i] = new"
    run = record_source(START + PART + loop, namespace(), times=3)[0]
    loaded = assert_withheld(run, tmp_path)
    assert nbdebug.Stepper.from_run(loaded).cont("new") == 12


def test_a_step_replays_with_cleared_values_and_is_refused_with_withheld_ones(tmp_path):
    program = START + PART + "tail = buf[6:]; tail[0] = 1; total = buf[:7].sum()"
    loaded = assert_withheld(record_source(program, namespace())[0], tmp_path)
    assert nbdebug.Stepper.from_run(loaded).cont("total") == 10
    run = record_source(program + "; twin = np.roll(buf, 1)", namespace())[0]
    with pytest.raises(InputError, match='source="all"'):
        nbdebug.Stepper.from_run(assert_withheld(run, tmp_path))


def test_padding_is_cleared(tmp_path):
    kind = np.dtype({"names": ["a"], "formats": ["f8"], "itemsize": 24})
    padded = np.frombuffer(bytearray(MARKER * 24), kind)
    padded["a"] = 1
    run = record_source("b = a[1:]", {"a": padded})[0]
    run.tensor("b").value = padded[1:]
    assert MARKER not in saved(run, tmp_path)
    assert nbdebug.load_run(tmp_path / "run")["b"]["a"].tolist() == [1] * 7


def test_a_tensor_from_torch_empty(tmp_path):
    pytest.importorskip("torch")
    program = """import torch
a = torch.empty(4, 6); a[0] = 1
row, whole, twin = a[0], a.T, a.clone()
b = torch.empty(3).normal_(); c = torch.empty(3); torch.nn.init.ones_(c); d = torch.empty(3).zero_()
views = b[1:], c[1:], d[1:]"""
    run = record_source(program)[0]
    marked = {tensor.node.name for tensor in run.all_tensors if tensor.has_leftovers}
    assert marked == {"whole", "twin", "a/final"}


def test_the_first_file_with_marks_opens():
    run = nbdebug.load_run(DATA / "saved" / "version_2_leftovers.nbdebug")
    assert run.tensor("turned:0[2]").has_leftovers
    assert run["turned:0[2]"].tolist() == [0, 0, 0, 3, 2, 1]
    assert nbdebug.Stepper.from_run(run).cont("turned").tolist() == [0, 0, 0, 3, 2, 1]


def test_a_saved_run_says_that_it_left_results_out(tmp_path):
    run = record_source(START + PART + "a = buf + 0; b = a * 2; c = ones * 2", namespace())[0]
    loaded = assert_withheld(run, tmp_path)
    assert [(each.count, each.line) for each in loaded.unchecked[len(run.unchecked) :]] == [(2, 5)]
    assert loaded["c"].sum() == 48
    saved(loaded, tmp_path)
    assert nbdebug.load_run(tmp_path / "run").unchecked == loaded.unchecked


def test_what_comes_of_choosing_the_written_elements_is_kept(tmp_path):
    program = "x = ones - np.eye(24)[0]; y = np.where(x > 0, np.divide(1, x, where=x > 0), 0) * 2"
    saved(record_source(START + program, namespace())[0], tmp_path)
    assert nbdebug.load_run(tmp_path / "run")["y"].sum() == 46
