"""A missing optional library is named with the extra that brings it."""

import subprocess
import sys
from pathlib import Path

import pytest

from stream_detector import UserError
from stream_detector.extras import naming_the_extra

_WITHOUT = "import sys; sys.modules[{!r}] = None; from stream_detector.cli.main import main; main()"


def test_the_command_names_the_extra_before_it_connects():
    options = ["--brokers", "127.0.0.1:1", "--msk-iam", "eu-west-1"]
    command = [sys.executable, "-c", _WITHOUT.format("aws_msk_iam_sasl_signer"), "watch", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.endswith("pip install -c constraints.txt '.[msk]'\n")
    assert "Traceback" not in done.stderr


def test_training_names_the_python_that_the_project_is_built_with():
    version = (Path(__file__).parents[1] / ".python-version").read_text().strip()
    with pytest.raises(UserError, match=f"train extra.*Python {version},"), naming_the_extra():
        raise ModuleNotFoundError(name="tensorflow")


def test_any_other_missing_module_is_a_fault_of_the_program():
    with pytest.raises(ModuleNotFoundError), naming_the_extra():
        raise ModuleNotFoundError(name="numpy")
