import os
import subprocess
import sys

import pytest

pytest_plugins = ["tests.support.brokers", "tests.support.browser"]


@pytest.fixture(scope="session")
def cli():
    """Runs `stream-detector` in a process of its own, as a user does."""

    def run(*arguments, ok=True, env=None, cwd=None):
        done = subprocess.run(
            [sys.executable, "-m", "stream_detector", *map(str, arguments)],
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            check=False,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == ok, done.stderr
        return done

    return run
