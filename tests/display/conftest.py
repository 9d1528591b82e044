import pytest


@pytest.fixture(autouse=True)
def strict_display(monkeypatch):
    """A fault in a display raises instead of falling back to text."""
    monkeypatch.setenv("NBDEBUG_STRICT", "1")
