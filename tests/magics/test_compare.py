"""`%tfdbg compare`."""

import numpy as np
import pytest

import nbdebug
from nbdebug.magics.compare import compare_command
from nbdebug.magics.words import split_words
from nbdebug.run.errors import InputError
from tests.support import record_source

CELL = "import numpy as np\nx = np.arange(4.0)\ny = np.exp(x * {})\n"


@pytest.fixture(scope="module")
def runs():
    return [record_source(CELL.format(factor))[0] for factor in (1, 5)]


@pytest.fixture
def command(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"before": runs[0], "after": runs[1], "arrays": {"y": np.ones(4)}, "n": 3}

    def command(line, last=runs[1]):
        compare_command(last, split_words(f"{line} -o result"), namespace)
        return namespace["result"]

    return command


def test_variables_and_files(command, runs, capsys):
    nbdebug.save_run(runs[0], "my run.npz")
    np.savez("dump.npz", x=np.arange(4.0), y=np.ones(4))
    for line in ("before", "before after", "'my run.npz'"):
        assert command(line).first_divergence.expression == "x * 5"
    assert "First divergence at `x * 5`" in capsys.readouterr().out
    assert command("arrays").labels == ("arrays", "the last run")
    assert [row.status for row in command("dump.npz")] == ["same", "differs"]
    assert command("before --tolerance 1e9").first_divergence is None


def test_precision(command):
    assert command("--precision float16").problems[0].node == "y"
    assert not command("before --precision fp16").keep
    single = np.exp(np.arange(4, dtype=np.float32) * 5)[-1]
    assert command("--precision float32")["y"].worst_values == (np.exp(15), single)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Choose from before, after"),
        ("befor", "no variable or file.*Did you mean before"),
        ("n", "n is of type int"),
        ("after", "the last run itself"),
        ("before --step 2", "go with --precision"),
        ("before --tolerence 1", "Did you mean --tolerance"),
        ("broken.npz", "broken.npz"),
    ],
)
def test_bad_input(command, tmp_path, line, message):
    (tmp_path / "broken.npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(InputError, match=message):
        command(line)


def test_with_no_last_run(command):
    assert command("before after", last=None).first_divergence
    with pytest.raises(InputError, match="no last run"):
        command("before", last=None)


def test_two_profiles_are_sent_to_tfprof(runs, capsys):
    before, after = (record_source(CELL.format(factor), profile=True)[0] for factor in (1, 5))
    compare_command(after, ["before"], {"before": before})
    assert "`%tfprof compare before`" in capsys.readouterr().out
    compare_command(runs[1], ["before"], {"before": runs[0]})
    assert "%tfprof" not in capsys.readouterr().out
