import numpy as np
import pytest

import nbdebug
from nbdebug.run.selection import Watch
from tests.debugging import Case, array_of, assert_matches, record_loop

CASES = [Case("watch_basic"), Case("watch_mixed")]
BASIC, LOOP = CASES[0], Case("while_power")
SETTINGS = [(case, setting) for case in CASES for setting in case["settings"]]
FUNCTIONS = {
    "allow": [(nbdebug.watch_graph, "allowlist"), (nbdebug.watch_graph, "whitelist")],
    "deny": [
        (nbdebug.watch_graph_with_denylists, "denylist"),
        (nbdebug.watch_graph_with_blacklists, "blacklist"),
    ],
}


@pytest.mark.parametrize(("case", "setting"), SETTINGS)
def test_recorded_selections(case, setting):
    for function, suffix in FUNCTIONS[setting["mode"]]:
        options = nbdebug.RunOptions()
        regexes = {f"{key}_regex_{suffix}": regex for key, regex in setting["regex"].items()}
        function(options, case.graph, **regexes)
        watches = options.debug_options.debug_tensor_watch_opts
        assert [f"{w.node_name}:{w.output_slot}" for w in watches] == setting["expected"]["watched"]
        case.session().run(case["fetches"], case.feeds, options)
        run = nbdebug.last_run()
        assert case.dumped(run.tensors()) == setting["expected"]["dumped"]
        for name in setting["expected"]["dumped"]:
            assert_matches(run[name], case["values"][name])


@pytest.mark.parametrize(("case", "setting"), SETTINGS)
def test_standing_watches_follow_the_same_rules(case, setting):
    regexes = [setting["regex"].get(key) for key in ("node_name", "op_type", "tensor_dtype")]
    session, watch = case.session(), Watch(*regexes, exclude=setting["mode"] == "deny")
    run = nbdebug.record(lambda: session.run(case["fetches"], case.feeds), watches=(watch,))
    assert case.dumped(run.tensors()) == setting["expected"]["dumped"]


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("entry", LOOP["runs"], ids=["four passes", "none"])
def test_recorded_while_loop(entry, on_disk, tmp_path):
    feeds = LOOP.feeds | {name: array_of(value) for name, value in entry["feed_changes"].items()}
    url = f"file://{tmp_path}" if on_disk else None
    run = LOOP.watched_run(feeds, debug_ops=["DebugIdentity", "DebugNanCount"], debug_urls=url)
    run = nbdebug.load_run(tmp_path) if on_disk else run
    dumps, loose = entry["expected"]["dumps"], set(LOOP["not_binding"])
    assert [name for name in LOOP.dumped(run.tensors()) if name not in loose] == sorted(
        name for name, values in dumps.items() for _ in values if name not in loose
    )
    for name in dumps.keys() - loose:
        for index, value in enumerate(dumps[name]):
            assert_matches(run[f"{name}[{index}]"], value)
        with pytest.raises(IndexError):
            run[f"{name}[{len(dumps[name])}]"]
    for check in entry["eval"] or ():
        if error := check["expected"].get("error"):
            with pytest.raises({"IndexError": IndexError, "ValueError": ValueError}[error["type"]]):
                nbdebug.evaluate(run, check["expression"])
        else:
            assert_matches(nbdebug.evaluate(run, check["expression"]), check["expected"]["value"])


def test_global_step_changes_only_when_given():
    options = nbdebug.RunOptions()
    nbdebug.watch_graph(options, BASIC.graph, global_step=7)
    nbdebug.add_debug_tensor_watch(options, "s")
    BASIC.session().run("s:0", options=options)
    assert nbdebug.last_run().session_call.global_step == 7


@pytest.mark.parametrize(
    ("node", "slot", "message"), [("p2", 0, "Unknown node 'p2'"), ("s", 1, "Unknown tensor 's:1'")]
)
def test_a_bad_watch_is_reported(node, slot, message):
    options = nbdebug.RunOptions()
    nbdebug.add_debug_tensor_watch(options, node, slot)
    with pytest.raises(ValueError, match=message):
        BASIC.session().run("s:0", options=options)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"node_name_regex_allowlist": "*a"}, "not a valid regex"),
        ({"node_name_regex_denylist": "a"}, "node_name_regex_allowlist"),
        ({"debug_ops": []}, "debug_ops is empty"),
        ({"debug_urls": ""}, "debug_urls is empty"),
        ({"op_type_regex_allowlist": "a", "op_type_regex_whitelist": "b"}, "one option"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(ValueError, match=message):
        nbdebug.watch_graph(nbdebug.RunOptions(), BASIC.graph, **keywords)


def test_an_empty_selection_is_reported_and_leaves_no_stale_run():
    assert BASIC.watched_run().tensors()
    run = BASIC.watched_run(node_name_regex_allowlist="read")
    assert not run.tensors()
    assert "`read` selected no tensor" in run.notes[0]


def test_fed_tensors_are_recorded_under_their_own_names():
    run = LOOP.watched_run(LOOP.feeds | {"x:0": [np.nan, 1]})
    assert run.tensors(tensor_filter="has_nan")[0].name == "x:0"


def test_a_missing_value_says_why():
    run = BASIC.watched_run(node_name_regex_allowlist="s")
    for name, reason in [("p1:0", "unwatched"), ("a1_init:0", "never ran"), ("p:0", "p1:0")]:
        assert name not in run
        with pytest.raises(ValueError, match=reason):
            run[name]
    with pytest.raises(ValueError, match="without -p"):
        record_loop(profile=True)[0]["softmax/e:0[1]"]
    with pytest.raises(ValueError, match="drop -t"):
        record_loop(times=3)[0]["softmax/e:0[1]"]
