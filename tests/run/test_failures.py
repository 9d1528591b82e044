"""What is cut from a traceback."""

import os
import signal
import traceback
from dataclasses import field, make_dataclass
from functools import partial

import pytest

from nbdebug.run.failures import trim_traceback
from nbdebug.run.source import PACKAGE_DIR


def test_an_interrupt_in_generated_code_under_a_tap_ends_on_the_users_line():
    # The factory is compiled, so the generated `__init__` is the last frame.
    factory = partial(signal.default_int_handler, signal.SIGINT, None)
    record = make_dataclass("Record", [("item", int, field(default_factory=factory))])
    tap = compile("record()", os.path.join(PACKAGE_DIR, "sources", "frames.py"), "exec")
    with pytest.raises(KeyboardInterrupt) as caught:
        exec(tap, {"record": record})
    trim_traceback(caught.value)
    assert [each.filename for each in traceback.extract_tb(caught.value.__traceback__)] == [
        __file__
    ]
