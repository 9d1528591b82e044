"""Damaged and altered files. Each is refused by name, or is the same Run."""

import random
import shutil

import pytest

import nbdebug
from nbdebug.run.errors import InputError
from tests.formats.saved_files import edit, members_of, rewrite
from tests.support import DATA

ODD = [None, True, -1, 10**6, 2**200, 0.5, "", "nan", [], [0], [[-1]], ["tensor", -1], {}, {"a": 1}]


@pytest.fixture
def fresh(tmp_path):
    def copy_of(name):
        return shutil.copy(DATA / "saved" / f"{name}.nbdebug", tmp_path / "sent.nbdebug")

    return copy_of


def load(path):
    """The Run, or None for a proper refusal."""
    try:
        return nbdebug.load_run(path)
    except InputError as error:
        assert str(error).startswith(f"Cannot load {path}: ")
        return None


def mutate(document, rng):
    """Replace, drop, repeat or rename something at a random depth."""
    holder = document
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], list | dict) and holder[key]) or rng.random() < 0.1:
            break
        holder = holder[key]
    match rng.randrange(6):
        case 0:
            del holder[key]
        case 1 if isinstance(holder, dict):
            holder[key + "s"] = holder.pop(key)
        case 1:
            holder.insert(key, holder[key])
        case 2 if type(holder[key]) is int:
            holder[key] += 1
        case _:
            holder[key] = rng.choice(ODD)


@pytest.mark.parametrize("name", ["version_1_inf", "version_2_inf"])
def test_cut_or_flipped_bytes_are_refused_or_harmless(name, fresh):
    rng, path = random.Random(0), fresh(name)
    run, content = load(path), path.read_bytes()
    cut = [content[: rng.randrange(len(content))] for _ in range(20)]
    places = rng.sample(range(len(content)), 300)
    flipped = [
        content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :] for at in places
    ]
    for damaged in cut + flipped:
        path.write_bytes(damaged)
        assert load(path) in (None, run)


def test_no_edit_of_a_version_2_file_loads_as_another_run(fresh):
    rng, run = random.Random(1), load(path := fresh("version_2_truncation"))
    for _ in range(150):
        edit(fresh("version_2_truncation"), lambda document: mutate(document, rng))
        assert load(path) in (None, run)
    for name, content in members_of(fresh("version_2_truncation")).items():
        for changed in (None, content[:-1] + bytes([content[-1] ^ 1])):
            rewrite(fresh("version_2_truncation"), name, lambda _, changed=changed: changed)
            assert load(path) is None
    rewrite(fresh("version_2_truncation"), "arrays/99.npy", lambda _: b"more")
    assert load(path) is None


def test_zipping_a_file_again_is_no_damage(fresh):
    run = load(path := fresh("version_2"))
    rewrite(path, "arrays/", lambda _: b"")
    assert nbdebug.load_run(path) == run


@pytest.mark.parametrize("name", ["version_1_truncation", "version_1_inf", "version_2_truncation"])
def test_with_no_digest_to_go_by_an_edit_is_refused_or_well_formed(name, fresh, tmp_path):
    rng, refused = random.Random(2), 0
    for _ in range(200):
        edit(path := fresh(name), lambda document: mutate(document, rng), sign="_2" in name)
        if (run := load(path)) is None:
            refused += 1
        else:
            if "_1" in name:
                nbdebug.diagnose(run)
            nbdebug.save_run(run, tmp_path / "again", source="all")
            assert nbdebug.load_run(tmp_path / "again") == run
    assert refused > 140


def put(table, field, value):
    return lambda document: document[table][field].__setitem__(0, value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["tensor"].update(wealth=d["tensor"].pop("health")), "unknown field 'wealth'"),
        (lambda d: d["tensor"].pop("health"), "tensor lacks the field 'health'"),
        (lambda d: d.update(popen={}), "unknown table 'popen'"),
        (lambda d: d["tensor"]["slot"].pop(), "columns of tensor differ in length"),
        (lambda d: d["run"]["executions"][0].reverse(), "out of order"),
        (put("tensor", "node", -1), r"in tensor\.node, -1 is not a row of node"),
        (put("tensor", "slot", True), r"in tensor\.slot, True is not a count"),
        (put("health", "nan", -3), "-3 is not a count"),
        (put("node", "kind", "fed"), "'fed' is not one of op, feed"),
        (put("node", "name", "other"), "'other' is listed as"),
        (put("layout", "shape", [7, 7]), "not of its shape"),
        (put("execution", "arguments", [["eval", "1"]]), "'eval' is not a value's tag"),
    ],
)
def test_a_refusal_says_what_is_wrong(change, message, fresh):
    edit(path := fresh("version_2"), change, sign=True)
    with pytest.raises(
        InputError, match=f"sent.nbdebug: it is damaged or was altered: .*{message}"
    ):
        nbdebug.load_run(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"health"', b'"wealth"', "Tensor has the unknown field 'wealth'"),
        (b'"nan","pos_inf"', b'"pos_inf","nan"', "out of order"),
        (b'["Health"', b'["Popen"', "'Popen' is not a type of entry"),
        (b'"made"', b'"mode"', "unknown field 'mode'"),
        (b'"first"', b'"last"', "unknown field 'last'"),
        (b'"arguments",[', b'"argument",[', "a node has the unknown field 'argument'"),
        (b'"nonfinite"', b'"finite"', "'finite' is not a kind of event"),
        (b'"debug"', b"3", r"in run\.mode, 3 is not one of"),
    ],
)
def test_an_altered_version_1_file_is_refused(old, new, message, fresh):
    rewrite(path := fresh("version_1"), "run.json", lambda text: text.replace(old, new))
    with pytest.raises(InputError, match=message):
        nbdebug.load_run(path)
