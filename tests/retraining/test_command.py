"""`retrain` and `rollback`, as a scheduler runs them. Records train in a second, so most of these use them."""

import json
import subprocess
import sys

import pytest

from stream_detector import train
from stream_detector.errors import UserError
from stream_detector.model.model import Bundle
from stream_detector.retraining import live_file
from tests.support.alerts import firing, publish
from tests.support.brokers import send
from tests.support.histories import plus, records
from tests.support.models import make_model
from tests.support.retraining import LEARNT, fleet, ticks_of, together

RETRAIN = "retrain", "live.model", "rows.csv", "--out", "live.model"

# Promotes a model, and dies without any clean-up just before or after its nth operation on a file.
KILLED = """
import os, sys
from pathlib import Path
from stream_detector.model.model import Bundle
from stream_detector.retraining import live_file

new, live = Bundle.load("new.model"), Path("live.model")
old, survived = live.read_bytes(), False
for moment in range(1000):
    live.write_bytes(old)
    if not (child := os.fork()):
        calls = iter(range(moment))
        def die(frame, event, function):
            if event.startswith("c_") and function.__name__ in {"open", "write", "fsync", "replace", "unlink"}:
                next(calls, None) is None and os._exit(9)
        with live_file.locked(live):
            sys.setprofile(die)
            live_file.promote(new, live, old)
            os._exit(0)
    survived = not os.waitpid(child, 0)[1]
    previous = live_file.contents(live_file.previous_of(live))
    assert (live.read_bytes(), previous) in [(old, None), (old, old), (new.to_bytes(), old)], moment
    if survived:
        break
print(moment, live.read_bytes() == new.to_bytes())
"""


@pytest.fixture
def folder(tmp_path):
    rows = records(3000).drop("odd")
    rows.write_csv(tmp_path / "rows.csv")
    train(rows[:1500], records=True).save(tmp_path / "live.model")
    return tmp_path


def id_of(path):
    return Bundle.load(path).id


def test_of_two_at_once_one_promotes_and_rollback_undoes_it(cli, folder):
    first, command = id_of(folder / "live.model"), [sys.executable, "-m", "stream_detector", *RETRAIN]
    both = [
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        for _ in "12"
    ]
    said = "".join(process.communicate()[0] for process in both)
    assert sum(process.returncode == 0 for process in both) == 1, said
    assert "Another retrain" in said or "nothing new" in said
    described = json.loads(cli("inspect", "live.model", "--json", cwd=folder).stdout)
    assert described["parent"] == id_of(folder / "live.model.previous") == first

    again = cli(*RETRAIN, cwd=folder, ok=False)
    assert (again.returncode, id_of(folder / "live.model")) == (3, described["id"])
    assert "nothing new to learn from" in again.stderr

    for words in ("again", "already"):
        assert words in cli("rollback", "live.model", cwd=folder).stdout
        assert (id_of(folder / "live.model"), id_of(folder / "live.model.withdrawn")) == (
            first,
            described["id"],
        )


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
def test_killed_at_any_moment_it_leaves_a_whole_model_and_no_lock(tmp_path):
    make_model().save(tmp_path / "live.model")
    make_model(sensors=5).save(tmp_path / "new.model")
    moments, promoted = subprocess.check_output(
        [sys.executable, "-c", KILLED], cwd=tmp_path, text=True
    ).split()
    assert int(moments) >= 20
    assert promoted == "True"


def test_a_model_that_was_deployed_meanwhile_is_not_overwritten(tmp_path):
    (live := tmp_path / "live.model").write_bytes(b"deployed meanwhile")
    with pytest.raises(UserError, match="was replaced while this ran"):
        live_file.promote(make_model(), live, b"as it was")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"deployed meanwhile"]


def test_the_lock_refuses_a_second_holder_and_a_folder_that_is_missing(tmp_path):
    with live_file.locked(tmp_path / "a"), pytest.raises(UserError, match="Another retrain"):
        live_file.locked(tmp_path / "a").__enter__()
    with pytest.raises(UserError, match="Cannot write beside"):
        live_file.locked(tmp_path / "missing/a").__enter__()


def test_it_learns_from_a_topic_what_an_operator_marked_false(cli, embedded, tmp_path):
    machines, live = fleet()
    changed = [plus(machines[0], "pressure", 12, 1500), *machines[1:]]
    live.save(tmp_path / "live.model")
    together(changed, 0, LEARNT + 100).write_csv(tmp_path / "history.csv")
    lines = together(changed, LEARNT, 2700).write_ndjson().splitlines()
    send(embedded, "sensors", [*((json.loads(line)["machine"], line) for line in lines), ("a", "not JSON")])
    publish(embedded, "alerts", [firing(1, ticks_of(changed[0], 1500) / 1e6, stream="a", kind="anomaly")])
    kafka = "--brokers", embedded.brokers
    cli("mark", "1", "false", *kafka)
    done = cli(
        "retrain",
        "live.model",
        "history.csv",
        "--out",
        "live.model",
        *kafka,
        "--topic",
        "sensors",
        cwd=tmp_path,
    )
    assert 'Read 4,200 rows from "sensors". 1 message could not be read.' in done.stdout
    assert "marked false: 1." in done.stdout
    assert "The new model is better." in done.stdout
    assert Bundle.load(tmp_path / "live.model").facts["parent"] == live.id
