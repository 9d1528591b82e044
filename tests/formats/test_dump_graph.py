from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto import function_pb2, graph_pb2

import nbdebug
import nbdebug.graph as ng
from tests.graph.support import GRAPHS, everything_model, run_everything
from tests.support import record_source


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch, tmp_path):
    monkeypatch.setattr("nbdebug.formats.dump_graph._dumps_by_name", Counter())
    monkeypatch.setenv("TF_DUMP_GRAPH_PREFIX", str(tmp_path))
    monkeypatch.delenv("TEST_UNDECLARED_OUTPUTS_DIR", raising=False)


@pytest.fixture
def graph():
    with ng.Graph().as_default() as graph:
        ng.function(ng.exp)(1.0)
    return graph


def parsed(path, message=graph_pb2.GraphDef):
    return text_format.Parse(Path(path).read_text(encoding="ascii"), message())


def test_a_built_graph_loads_back_to_the_same_results():
    graph = everything_model()
    path = nbdebug.dump_graph("model", graph)
    assert [node.name for node in parsed(path).node] == list(graph.operations)
    loaded = nbdebug.load_graph(path)
    np.testing.assert_equal(run_everything(ng.Session(loaded)), run_everything(ng.Session(graph)))
    assert [op.trainable for op in loaded.get_operations()] == [
        op.trainable for op in graph.get_operations()
    ]


@pytest.mark.parametrize("model", ["tf1_while_cond", "tf2_function_control"])
def test_a_loaded_graph_keeps_its_nodes_and_functions(model):
    def outline(graph_def):
        nodes = [*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def)]
        return sorted(
            (n.name, n.op, list(n.input), sorted(set(n.attr) - {"_trainable"})) for n in nodes
        )

    source = GRAPHS / model / "graph.pbtxt"
    written = parsed(nbdebug.dump_graph("copy", nbdebug.load_graph(source)))
    assert outline(written) == outline(parsed(source))
    assert written.versions == parsed(source).versions


def test_names_are_cleaned_and_counted_across_folders_and_functions(graph, tmp_path):
    function = next(iter(graph.functions.values()))
    paths = [
        nbdebug.dump_graph("a/b[0]*?\\ c.d", graph),
        nbdebug.dump_graph("../g", graph),
        nbdebug.dump_graph_def("../g", graph_pb2.GraphDef(), tmp_path / "new" / "er"),
        nbdebug.dump_function_def("../g", function),
    ]
    assert [Path(path).relative_to(tmp_path).as_posix() for path in paths] == [
        *("a_b_0____ c.d.pbtxt", ".._g.pbtxt", "new/er/.._g_1.pbtxt", ".._g_2.pbtxt")
    ]
    assert parsed(paths[3], function_pb2.FunctionDef).signature.name == function.name


def test_nothing_is_overwritten_even_by_threads(graph, tmp_path):
    (tmp_path / "g.pbtxt").write_text("from an earlier process")
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda name: nbdebug.dump_graph(name, graph), ["g", "g_1"] * 8))
    assert len(paths) == 16
    assert (tmp_path / "g.pbtxt").read_text() == "from an earlier process"


def test_special_folders(graph, tmp_path, capsys, monkeypatch):
    assert [nbdebug.dump_graph("g", graph, one) for one in ("-", "Sponge")] == ["(stderr)"] * 2
    assert capsys.readouterr().err.count('op: "PartitionedCall"') == 2
    monkeypatch.setenv("TEST_UNDECLARED_OUTPUTS_DIR", str(tmp_path / "out"))
    assert Path(nbdebug.dump_graph("g", graph, "sponge")).parent == tmp_path / "out"


def test_messages_and_bytes_are_written_whole():
    content = (GRAPHS / "tf2_function_control" / "graph.pb").read_bytes()
    message = graph_pb2.GraphDef.FromString(content)
    assert parsed(nbdebug.dump_graph_def("g", message)) == message
    assert len(parsed(nbdebug.dump_graph_def("g", content)).node) == len(message.node)


def test_flib_def_replaces_the_library(graph):
    library = function_pb2.FunctionDefLibrary()
    library.function.add().signature.name = "other"
    assert parsed(nbdebug.dump_graph("g", graph, flib_def=library)).library == library
    assert not parsed(nbdebug.dump_graph("g", graph, flib_def=[])).library.function


def test_a_recorded_step_is_dumped_for_viewing():
    run, _ = record_source(
        "import numpy as np\nw = np.ones((2, 2))\n"
        "for _ in range(3):\n    h = w @ w\n    w = np.tanh(h)"
    )
    path = nbdebug.dump_graph("step", run, step=1)
    source, product, result = parsed(path).node
    assert [source.op, product.op, result.op] == ["Placeholder", "MatMul", "Tanh"]
    assert (product.input, result.input) == ([source.name] * 2, [product.name])
    assert result.attr["expression"].s == b"np.tanh(h)"
    with pytest.raises(ng.UnsupportedError, match="viewing only"):
        ng.Session(nbdebug.load_graph(path)).run(result.name)
    with pytest.raises(ValueError, match=r"Step 7 .* Choose from 0, 1, 2"):
        nbdebug.dump_graph("step", run, step=7)


def test_failures_raise_and_leave_no_file(graph, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TF_DUMP_GRAPH_PREFIX", "")
    for call, message in [
        (lambda: nbdebug.dump_graph("g", graph), "set TF_DUMP_GRAPH_PREFIX"),
        (lambda: nbdebug.dump_graph("g", graph, tmp_path / "file"), "it is a file"),
        (lambda: nbdebug.dump_graph("g" * 300, graph, tmp_path), "Cannot write"),
        (lambda: nbdebug.dump_graph(graph, "g", tmp_path), "a Graph or a Run, not str"),
        (lambda: nbdebug.dump_graph_def("g", b"\n\x7f", tmp_path), "truncated"),
        (lambda: nbdebug.dump_function_def("g", graph_pb2.GraphDef(), tmp_path), "FunctionDef"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
