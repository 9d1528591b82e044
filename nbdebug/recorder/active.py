"""The recording that is under way in this process, if there is one."""

from __future__ import annotations

from nbdebug.recorder.recorder import Recorder

recorder: Recorder | None = None
