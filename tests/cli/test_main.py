import subprocess
import sys

from tests.support.models import make_model


def test_names_are_printed_whatever_the_systems_encoding(cli, tmp_path):
    make_model(["温度"]).save(tmp_path / "m")
    assert "温度" in cli("inspect", tmp_path / "m", env={"PYTHONIOENCODING": "cp1252"}).stdout


def test_one_ctrl_c_interrupts_a_command_once_even_inside_polars():
    script = """
import signal
from stream_detector.cli.options import as_command

def command():
    import polars as pl

    def interrupt(batch):
        signal.raise_signal(signal.SIGINT)
        return batch

    pl.LazyFrame({"a": [1]}).select(pl.first().map_batches(interrupt, pl.Int64)).collect()

heard = []
signal.signal(signal.SIGINT, lambda *_: heard.append(1))
as_command(command)(config=None)
assert heard == [1]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
