"""Telling the user's files from a library's."""

from nbdebug.run.source import is_library_file


def test_a_package_that_was_installed_into_a_folder_is_a_library(tmp_path, monkeypatch):
    (info := tmp_path / "plots-1.0.dist-info").mkdir()
    (info / "RECORD").write_text("plots/__init__.py,sha256=x,0\nplots/bars.py,,\n", "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    assert is_library_file(str(tmp_path / "plots" / "bars.py"))
    assert not is_library_file(str(tmp_path / "model.py"))
