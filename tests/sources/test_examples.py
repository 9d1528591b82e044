import pytest

import nbdebug
from tests.support import EXAMPLES
from tests.transparency import assert_transparent


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_recording_changes_nothing(path):
    for library in ("pandas", "scipy", "sklearn"):
        if library in path.read_text(encoding="utf-8"):
            pytest.importorskip(library)
    seen = assert_transparent(path.read_text(encoding="utf-8"))
    assert "exception" not in seen
    assert nbdebug.last_run().execution_count > 0
