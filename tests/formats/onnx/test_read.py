"""Loading ONNX files, and the rest of nbdebug on the Graph that results."""

import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.parser import parse_model

import nbdebug
import nbdebug.graph as ng
from nbdebug.graph.registry import OPS
from nbdebug.run.errors import InputError
from tests.formats.onnx import models

X = np.arange(6, dtype=np.float32).reshape(2, 3)
W = np.linspace(-1, 1, 600, dtype=np.float32).reshape(3, 200)
BIAS = np.ones(200, np.float32)


def dense_model():
    nodes = [
        helper.make_node("MatMul", ["x", "onnx::MatMul_7"], ["/fc/out"], "/fc/MatMul"),
        helper.make_node("Sum", ["/fc/out", "fc.bias"], ["onnx::Log_9"], "/fc/Sum"),
        helper.make_node("Log", ["onnx::Log_9"], ["y"]),
    ]
    return models.make_model(nodes, {"x": X}, ["y"], {"onnx::MatMul_7": W, "fc.bias": BIAS})


@pytest.fixture
def load(tmp_path):
    def load(model, **options):
        if isinstance(model, str):
            model = parse_model(f'<ir_version: 9, opset_import: ["" : 17, "my" : 1]> {model}')
        onnx.save(model, tmp_path / "model.onnx", **options)
        return nbdebug.load_graph(tmp_path / "model.onnx")

    return load


def recorded(graph, feeds, **options):
    return nbdebug.record(lambda: ng.Session(graph).run(None, feeds), **options)


def test_nodes_take_scopes_and_weights_join_their_layer(load):
    assert {name: op.type for name, op in load(dense_model()).operations.items()} == {
        "x": "Placeholder",
        "fc/onnx__MatMul_7": "Const",
        "fc/MatMul": "MatMul",
        "fc/bias": "Const",
        "fc/Sum": "Sum",
        "y": "Log",
    }


def test_the_files_names_are_feeds_fetches_and_tensor_names(load):
    graph = load(dense_model())
    session = ng.Session(graph)
    np.testing.assert_allclose(session.run("/fc/out", {"x": X}), X @ W, rtol=1e-5, atol=1e-6)
    np.testing.assert_array_equal(session.run("/fc/Sum", {"/fc/out": np.ones((2, 200))}), 2)
    assert session.run(None, {"onnx::Log_9": np.ones((2, 200))})[0].dtype == np.float32
    run = recorded(graph, {"x": X})
    np.testing.assert_array_equal(run["onnx::Log_9"], run["/fc/out"] + run["fc.bias"])


def test_a_node_never_hides_another_nodes_value(load):
    nodes = [helper.make_node("Neg", ["x"], ["a"], "b"), helper.make_node("Abs", ["a"], ["b"], "b")]
    graph = load(models.make_model(nodes[::-1], {"x": X}, ["b"]))
    np.testing.assert_array_equal(recorded(graph, {"x": X})["b"], X)


def test_verdict_profiler_and_stepper(load):
    graph = load(dense_model())
    run = recorded(graph, {"x": X})
    assert (nbdebug.diagnose(run)[0].kind, nbdebug.diagnose(run)[0].tensor[:3]) == ("nan", "y:0")
    root = nbdebug.profile(run, "scope -select params,float_ops").root
    assert root.total.params == 800
    assert root.total.float_ops == 2 * 2 * 3 * 200 + 400 + 400
    stepper = nbdebug.Stepper(ng.Session(graph), None, {"x": X})
    stepper.inject("/fc/out", np.zeros((2, 200), np.float32))
    np.testing.assert_array_equal(stepper.cont("y"), 0)


def test_two_versions_of_a_model_pair_by_value(load):
    text = "g (float[2, 3] x) => (float[2, 3] y) {{ {}  [last] y = Neg (h) }}"
    plain = load(text.format("[first] h = Relu (x)"))
    rewritten = load(
        text.format("i = Cast <to = 3> (x) [first] q = Relu (i) h = Cast <to = 1> (q)")
    )
    comparison = nbdebug.compare(recorded(plain, {"x": X / 2}), recorded(rewritten, {"x": X / 2}))
    first = comparison.first_divergence
    assert (first.a.name, first.b.name, first.error) == ("first:0", "h:0", 0.2)
    assert [row.name for row in comparison.unpaired] == ["i:0", "first:0"]


def test_a_changed_weight_is_named_with_its_layer(load):
    before, model = recorded(load(dense_model()), {"x": X}), dense_model()
    model.graph.initializer[0].raw_data = np.where(W[1, 7] == W, W + 1e-6, W).tobytes()
    first = nbdebug.compare(before, recorded(load(model), {"x": X})).first_divergence
    assert first.name == "fc/onnx__MatMul_7:0"
    assert (first.readers, first.worst_index) == (("fc/MatMul",), (1, 7))


def test_weights_cost_no_budget_and_cannot_be_changed(load):
    weights = np.ones((3, 40_000), np.float32)
    model = models.make_model(
        [helper.make_node("ReduceMax", ["w"], ["y"])], {}, ["y"], {"w": weights}
    )
    graph = load(model)
    run = recorded(graph, {}, budget="100KB")
    ng.Session(graph).run("w")[:] = 5
    np.testing.assert_array_equal(run["w"], weights)
    assert run.kept_bytes < 100
    with pytest.raises(ValueError, match="WRITEABLE"):
        run["w"].setflags(write=True)


LOOP = """
g (float[2] x, int64 n) => (float[2] last, float[N, 2] each) {
    last, each = Loop (n, , x) <body = b (int64 i, bool c, float[2] v) => (bool c2, float[2] w, float[2] z) {
        c2 = Identity (c)
        one = Constant <value = int64 {1}> ()
        early = Less (i, one)
        w = If (early) <
            then_branch = t () => (float[2] twice) { twice = Add (v, v) },
            else_branch = e () => (float[2] root) { lower = Sub (x, v)  root = Sqrt (lower) }>
        z = Neg (w)
    }>
}"""  # noqa: E501


def test_tensors_inside_loops_and_branches_are_seen(load):
    graph, x = load(LOOP), np.array([-4, 1], np.float32)
    last, each = ng.Session(graph).run(None, {"x": x, "n": 2})
    np.testing.assert_array_equal(last, [2, np.nan])
    np.testing.assert_array_equal(each, [[8, -2], [-2, np.nan]])
    run = recorded(graph, {"x": x, "n": 2})
    np.testing.assert_array_equal(run["last/z:0[0]"], [8, -2])
    np.testing.assert_array_equal(run["last/w/else/lower"], [4, -1])
    assert nbdebug.diagnose(run)[0].tensor.startswith("last/w/else/root:0")
    assert ng.Session(graph).run("each", {"x": x, "n": 0}).shape == (0, 2)


FUNCTIONS = """
g (float[2, 3] x) => (float[2, 3] b) {
    a = my.Leak <slope = 0.5> (x)
    top = Constant <value = float {-0.05}> ()
    b = my.Leak (a, top)
}
<domain: "my", opset_import: ["" : 17]>
Leak <slope: float = 0.25> (v, limit) => (out) {
    low = Neg (v)
    bent = LeakyRelu <alpha: float = @slope> (low)
    out = Clip (bent, , limit)
}"""


def test_each_call_of_a_function_has_its_own_tensors_and_attributes(load):
    run = recorded(load(FUNCTIONS), {"x": X})
    np.testing.assert_array_equal(run["a/bent"], -0.5 * X)
    np.testing.assert_array_equal(run["b/bent"], 0.5 * X)
    np.testing.assert_allclose(run["b"], -0.05)
    np.testing.assert_array_equal(recorded(load(FUNCTIONS), {"x": -X})["b/bent"], -0.25 * X)


def test_text_sequences_and_bfloat16_pass_through(load):
    graph = load("""g (string[2] s, bfloat16[2] h) => (bool[2] same, seq(bfloat16) both) {
        word = Constant <value = string {"é"}> ()
        same = Equal (s, word)
        both = SequenceConstruct (h, h)
    }""")
    feeds = {"s": ["é", "e"], "h": [1.5, 2]}
    same, both = ng.Session(graph).run(None, feeds)
    assert (same.tolist(), both[1].dtype.name) == ([True, False], "bfloat16")
    run = recorded(graph, feeds)
    nbdebug.show(run)
    assert (
        nbdebug.compare(run, recorded(graph, feeds | {"h": [1.5, 3]})).first_divergence.error == 0.5
    )


def test_unsupported_ops_are_listed_together_and_can_be_supplied(load, monkeypatch):
    graph = load("g (float[2, 3] x) => (float y) { a = my.Scale <by = 2> (x)  y = RealDiv (a, a) }")
    with pytest.raises(InputError) as error:
        ng.Session(graph).run(None, {"x": X})
    assert "my.Scale: no kernel, at a" in str(error.value)
    assert "ai.onnx.RealDiv: no kernel, at y" in str(error.value)
    monkeypatch.setitem(OPS, "my.Scale", None)
    ng.register_kernel("my.Scale", lambda x, *, by: x * by)
    np.testing.assert_array_equal(ng.Session(graph).run("a", {"x": X}), 2 * X)


@pytest.mark.parametrize("feeds", [{}, {"x": X.T}, {"x": "text"}, {"image": X}])
def test_a_wrong_feed_says_what_the_model_expects(load, feeds):
    with pytest.raises(InputError, match=r"x.*float32 \(2, 3\)"):
        ng.Session(load(dense_model())).run(None, feeds)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (float x) => (float y) { y = Neg (xx) }", "value 'xx', which nothing makes.*mean x"),
        ("g (float x) => (float y) { y = Neg (z)  z = Neg (y) }", "cycle"),
        ("g (float x) => (float y) { y = Neg (x)  y = Abs (x) }", "two nodes make the value 'y'"),
        (
            "g (float x) => (float y) { y = my.F (x) } "
            '<domain: "my"> F (a) => (b) { b = my.F (a) }',
            "'F' calls itself",
        ),
    ],
)
def test_a_malformed_model(load, text, message):
    with pytest.raises(InputError, match=f"Cannot load .*model.onnx: .*{message}"):
        load(text)


def test_damaged_files_load_or_get_a_message(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "damaged.onnx"
    header = '<ir_version: 9, opset_import: ["" : 17, "my" : 1]>'
    refused = 0
    for text in (LOOP, FUNCTIONS):
        content = parse_model(header + text).SerializeToString()
        for _ in range(150):
            damaged = bytearray(content)
            damaged[rng.integers(3, len(content))] = rng.integers(256)
            path.write_bytes(damaged[: rng.choice([len(content), rng.integers(3, len(content))])])
            try:
                nbdebug.load_graph(path).describe_nodes()
            except InputError:
                refused += 1
    assert 150 < refused < 300


def test_without_onnx_the_message_says_how_to_get_it(load, tmp_path, monkeypatch):
    load(dense_model())
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match="pip install onnx"):
        nbdebug.load_graph(tmp_path / "model.onnx")


def test_external_weights_load_and_a_bad_file_is_named(load, tmp_path):
    graph = load(dense_model(), save_as_external_data=True, location="w.bin", size_threshold=0)
    np.testing.assert_array_equal(ng.Session(graph).run("fc.bias"), BIAS)
    (tmp_path / "w.bin").write_bytes(b"short")
    with pytest.raises(InputError, match=r"w\.bin is too short"):
        nbdebug.load_graph(tmp_path / "model.onnx")
    (tmp_path / "w.bin").unlink()
    with pytest.raises(InputError, match=r"'w\.bin' is missing"):
        nbdebug.load_graph(tmp_path / "model.onnx")


def model_with_weights_at(location):
    model = models.make_model([helper.make_node("Neg", ["w"], ["y"])], {}, ["y"])
    weight = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[2, 3])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    return model.SerializeToString()


@pytest.mark.parametrize("location", ["../models2/w.bin", "{root}/models2/w.bin", "link.bin"])
def test_weights_outside_the_folder_are_refused(tmp_path, location):
    for name in ("models", "models2"):
        (tmp_path / name).mkdir()
    (tmp_path / "models2/w.bin").write_bytes(X.tobytes())
    (tmp_path / "models/link.bin").symlink_to(tmp_path / "models2/w.bin")
    (tmp_path / "models/m.onnx").write_bytes(model_with_weights_at(location.format(root=tmp_path)))
    with pytest.raises(InputError, match="outside the model's folder"):
        nbdebug.load_graph(tmp_path / "models/m.onnx")


def test_a_download_cache_links_both_files_into_one_folder(tmp_path):
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    for name, content in (("m.onnx", model_with_weights_at("w.bin")), ("w.bin", X.tobytes())):
        (blob := tmp_path / "blobs" / name[0]).write_bytes(content)
        (tmp_path / "snapshot" / name).symlink_to(blob)
    graph = nbdebug.load_graph(tmp_path / "snapshot/m.onnx")
    np.testing.assert_array_equal(ng.Session(graph).run("y"), -X)


@pytest.mark.parametrize("shared", ["mw", "m", "w"])
def test_the_hugging_face_cache_may_keep_either_file_in_its_shared_store(tmp_path, shared):
    repository = tmp_path / "models--org--name"
    (snapshot := repository / "snapshots/abc").mkdir(parents=True)
    (repository / "blobs").mkdir()
    files = {"m.onnx": ("1a", model_with_weights_at("w.bin")), "w.bin": ("2b", X.tobytes())}
    for name, (shard, content) in files.items():
        blob = repository / "blobs" / name
        if name[0] in shared:
            (tmp_path / "blobs" / shard).mkdir(parents=True)
            blob.symlink_to(f"../../blobs/{shard}/{shard * 32}")
        blob.write_bytes(content)
        (snapshot / name).symlink_to(f"../../blobs/{name}")
    graph = nbdebug.load_graph(snapshot / "m.onnx")
    np.testing.assert_array_equal(ng.Session(graph).run("y"), -X)

    (tmp_path / "token").write_bytes(X.tobytes())
    (snapshot / "w.bin").unlink()
    (snapshot / "w.bin").symlink_to(tmp_path / "token")
    with pytest.raises(InputError, match="outside the model's folder"):
        nbdebug.load_graph(snapshot / "m.onnx")
