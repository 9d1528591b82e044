import os
import subprocess
import sys

import pytest


@pytest.fixture
def python(tmp_path):
    def run(*words, script=None, **environment):
        if script is not None:
            content = script if isinstance(script, bytes) else script.encode()
            (tmp_path / "my script.py").write_bytes(content)
        done = subprocess.run(
            [sys.executable, *words],
            cwd=tmp_path,
            env=os.environ | {"PYTHONUTF8": "1"} | environment,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        return done.returncode, done.stdout, done.stderr

    return run
