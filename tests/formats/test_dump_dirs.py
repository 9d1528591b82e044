import errno
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug.analysis import inspection
from nbdebug.formats.dump_dirs import layout, write
from nbdebug.run.errors import InputError
from nbdebug.run.model import CPU
from tests.debugging import CASES, Case, assert_matches, tfdbg

RATIO, TRAIN = Case("dump_ratio"), Case("train_log")
FAR = CPU.replace("CPU:0", "CPU:1")


def tensor_files(root):
    return sorted(p for p in root.glob("_tfdbg_device_*/**/*_Debug*") if p.is_file())


def dump_one(name, url, value=1.0):
    graph = ng.Graph()
    with graph.as_default():
        ng.constant(value, name="c")
    graph.add_operation(
        name,
        "Identity",
        inputs=graph.operations["c"].outputs,
        output_dtypes=[graph.operations["c"].outputs[0].dtype],
        output_shapes=[None],
    )
    options = nbdebug.RunOptions()
    nbdebug.add_debug_tensor_watch(options, name, debug_urls=url)
    return ng.Session(graph).run(f"{name}:0", options=options)


def test_reads_what_tensorflow_wrote():
    run, metadata = nbdebug.load_run(RATIO.folder / "dump"), RATIO["metadata"]
    call, files = run.session_call, RATIO["files"]
    assert (call.global_step, list(call.feeds)) == (
        metadata["global_step"],
        metadata["input_names"],
    )
    assert list(call.fetches) == metadata["output_names"]
    for row, file in zip(inspection.list_tensors(run), files, strict=True):
        assert (row.name, row.size) == (f"{file['node']}:{file['slot']}", file["bytes"])
        assert round(row.millis * 1000) == file["timestamp_us"] - files[0]["timestamp_us"]
        assert_matches(run[f"{metadata['device']}:{row.name}:{row.debug_op}"], file["value"])
    assert not [name for name in run.nodes if name.startswith("_")]
    with pytest.raises(InputError, match="it was fed"):
        run["x:0"]
    with pytest.raises(InputError, match="no timings"):
        tfdbg(run, "lp")
    assert nbdebug.diagnose(run)[0].tensor.startswith("ratio:0")


def test_reads_two_devices_and_two_calls():
    run = nbdebug.load_run(CASES / "two_devices")
    logs = np.log(np.float32([1, 2, 4]))
    np.testing.assert_allclose(run[f"{FAR}:far/doubled:0"], 2 * logs, rtol=1e-6)
    assert run["far/doubled:0:DebugNanCount[1]"] == [1]
    assert run["total:0:DebugNumericSummary[0]"][9] == pytest.approx(2 * logs.sum())
    assert run["words:0"].tolist() == [b"ab", b""]
    with_nan = run.tensors(step=1, tensor_filter="has_nan")
    assert [tensor.name for tensor in with_nan] == ["far/logs:0", "far/doubled:0", "total:0"]
    assert "total:0[1] has NaN" in run.notes[0]
    assert "hides" not in nbdebug.diagnose(run)[0].message
    assert run.nodes["far/logs"].inputs == ("shifted:0",)
    assert run.nodes["far/doubled"].control_inputs == ("words",)
    assert run.nodes["shifted"].inputs[0] == "x:0"
    assert not [name for name in run.nodes if "/_" in name or name.startswith("_")]
    with pytest.raises(InputError, match="CPU:0"):
        run[f"{CPU}:far/logs:0"]


def test_a_wildcard_watch_gives_the_feed_and_none_of_the_added_nodes():
    run = nbdebug.load_run(CASES / "two_devices_wildcard")
    assert run["x:0"].tolist() == [2, 3, 5]
    assert run.nodes["far/doubled"].control_inputs == ("words",)
    assert run.nodes["far/logs"].inputs == ("shifted:0",)
    assert not [name for name in run.nodes if "/_" in name or name.startswith("_")]


def test_one_name_on_two_devices_needs_its_device(tmp_path):
    dump_one("h", f"file://{tmp_path}/a", 1.0)
    dump_one("h", f"file://{tmp_path}/b", 2.0)
    os.rename(
        tmp_path / "b" / layout.device_folder(CPU), tmp_path / "a" / layout.device_folder(FAR)
    )
    run = nbdebug.load_run(tmp_path / "a")
    assert (run[f"{CPU}:h:0"], run[f"{FAR}:h:0"]) == (1, 2)
    assert tfdbg(run, f"pt {FAR}:h").endswith("2.0\n")
    assert f"{FAR}:c" in tfdbg(run, f"li {FAR}:h")
    with pytest.raises(InputError, match="ambiguous"):
        run["h:0"]


def test_writes_the_bytes_that_tensorflow_writes(tmp_path):
    RATIO.watched_run(debug_urls=f"file://{tmp_path}")

    def events(root):
        found = {}
        for path in tensor_files(root):
            event = layout.Event.FromString(path.read_bytes())
            assert event.wall_time == layout.time_in(path.name)
            found[path.relative_to(root).as_posix().rpartition("_")[0]] = event.summary
        return found

    ours, theirs = events(tmp_path), events(RATIO.folder / "dump")
    assert [key.rpartition("/")[2] for key in ours.keys() - theirs.keys()] == ["x_0_DebugIdentity"]
    rounded = [key for key in theirs if ours[key] != theirs[key]]  # Exp's last bit, or a NaN's sign
    assert {key.rpartition("/")[2].partition("_")[0] for key in rounded} <= {"out", "ratio", "neg"}


def test_each_url_and_each_duplicate_gets_a_dump(tmp_path):
    options, first, second = nbdebug.RunOptions(), tmp_path / "a b", tmp_path / "c"
    nbdebug.add_debug_tensor_watch(options, "loss", debug_urls=[first.as_uri(), f"file://{second}"])
    nbdebug.add_debug_tensor_watch(options, "loss", debug_urls=f"file://{second}")
    TRAIN.session().run("loss:0", TRAIN.feeds, options)
    assert (len(tensor_files(first)), len(tensor_files(second))) == (1, 2)


def test_later_calls_are_later_executions_inside_a_recording_too(tmp_path):
    options, session = nbdebug.RunOptions(), TRAIN.session()
    nbdebug.watch_graph(options, TRAIN.graph, debug_urls=f"file://{tmp_path}")
    nbdebug.record(lambda: [session.run(TRAIN["fetches"], TRAIN.feeds, options) for _ in range(8)])
    run = nbdebug.load_run(tmp_path)
    for index, step in enumerate(TRAIN["steps"]):
        assert_matches(run[f"loss:0[{index}]"], step["loss"], 1e-3)
    assert nbdebug.diagnose(run)[0].step == TRAIN["first_nan"]["run"] - 1


@pytest.mark.parametrize(
    "name",
    ["../x", "../../x", "/x", "a/../../../x", "..", "a//b", "..\\x", "_tfdbg_graph_x", "é" * 300],
)
def test_a_name_stays_inside_the_folder(name, tmp_path):
    root = tmp_path / "a" / "b" / "dump"
    dump_one(name, f"file://{root}")
    outside = {p for p in tmp_path.rglob("*") if p.is_file()} - set(root.rglob("*"))
    assert (outside, len(tensor_files(root))) == (set(), 1)
    assert nbdebug.load_run(root)[f"{name}:0"] == 1


def test_the_cap_stops_the_dumps_and_not_the_program(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv(write.LIMIT_VARIABLE, "100kB")
    root, value = tmp_path / "dump", np.ones(5000)
    for _ in range(5):
        np.testing.assert_array_equal(dump_one("h", f"file://{root}", value), value)
    assert 40_000 < sum(p.stat().st_size for p in root.rglob("*") if p.is_file()) <= 100_000
    assert "cap of 100,000 bytes" in nbdebug.last_run().notes[0]
    assert len(caplog.records) == 1
    shutil.rmtree(root)
    dump_one("h", f"file://{root}", value)
    assert len(nbdebug.load_run(root).tensors()) == 1


def test_a_full_disk_is_a_note(tmp_path, monkeypatch):
    def full(path, content):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(write, "_create", full)
    assert dump_one("h", f"file://{tmp_path}") == 1
    assert os.strerror(errno.ENOSPC) in nbdebug.last_run().notes[0]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("grpc://", "not supported"),
        ("dumps", "file://dumps"),
        (f"file://{__file__}", "it is a file"),
    ],
)
def test_bad_urls(url, message):
    with pytest.raises(InputError, match=message):
        dump_one("h", url)


def test_bad_directories(tmp_path):
    root = shutil.copytree(RATIO.folder / "dump", tmp_path / "run_1")
    victim = tensor_files(root)[0]
    for stray in (".DS_Store", f"._{victim.name}"):
        (victim.parent / stray).write_bytes(b"\0\5\x16\7")
    assert len(nbdebug.load_run(root).tensors()) == len(RATIO["files"])
    with pytest.raises(InputError, match=r"not a dump directory.*run_1"):
        nbdebug.load_run(tmp_path)
    with pytest.raises(InputError, match="the limit is 1,000"):
        nbdebug.load_run(root, limit=1000)
    content = victim.read_bytes()
    for size in range(0, len(content), 7):
        victim.write_bytes(content[:size])
        with pytest.raises(InputError, match=f"{victim.name} is truncated"):
            nbdebug.load_run(root)


def test_a_plain_import_is_enough(tmp_path):
    script = f"""
import nbdebug, nbdebug.graph as ng
total, options = ng.add(1.0, 2.0, name="total"), nbdebug.RunOptions()
nbdebug.watch_graph(options, total.graph, debug_urls={tmp_path.as_uri()!r})
ng.Session().run(total, options=options)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
    assert nbdebug.load_run(tmp_path)["total:0"] == 3
