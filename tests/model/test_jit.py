import os
import shutil
import subprocess
import sys
from pathlib import Path

import stream_detector


def test_code_is_compiled_without_a_cache_where_no_folder_is_writable(tmp_path):
    """A file in the way of each folder stops even root from writing there."""
    package = shutil.copytree(
        Path(stream_detector.__file__).parent,
        tmp_path / "stream_detector",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (package / "twice.py").write_text(
        "from stream_detector.model.jit import compiled\n@compiled\ndef twice(x): return 2 * x"
    )
    (package / "__pycache__").touch()
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(package / "__pycache__"))
    command = [sys.executable, "-c", "from stream_detector.twice import twice; print(twice(2))"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | blocked, capture_output=True, text=True, check=True
    )
    assert done.stdout == "4\n"
    assert "Set NUMBA_CACHE_DIR" in done.stderr
