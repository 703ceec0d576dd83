"""--since and --until."""

from datetime import UTC, datetime

import polars as pl
import pytest

from stream_detector import UserError, train
from stream_detector.inputs.infer.history import read_history
from stream_detector.settings.columns import Columns
from stream_detector.settings.files import FileFormat, Period
from tests.support.backtests import evaluated, history
from tests.support.histories import machine
from tests.support.models import make_model


def read(frame, events=None, time="time", zone=None, **period):
    columns = Columns(time=time, stream="machine")
    return read_history([frame], columns, FileFormat(timezone=zone), events, Period(**period)).rows


def test_since_is_inclusive_and_until_is_not():
    rows = read(machine(100), since="2026-03-01 00:10", until=datetime(2026, 3, 1, 0, 30, tzinfo=UTC))
    assert rows.position.tolist() == list(range(11, 31))


def test_times_are_in_the_zone_of_the_data():
    assert len(read(machine(100), zone="Europe/Oslo", until="2026-03-01 01:10")) == 10


def test_without_a_time_column_each_streams_rows_are_counted():
    frame = pl.concat([machine(10), machine(3, name="b"), machine(5, name="c")]).drop("time")
    rows = read(frame, time=(), since=4, until=6)
    assert (rows.position.tolist(), rows.names) == ([4, 5, 17, 18], ["a", "c"])


def test_logged_events_outside_the_period_are_not_used(tmp_path, caplog):
    (log := tmp_path / "log.csv").write_text("time,machine\n2026-03-01 00:20,a\n2026-03-01 00:30,a\n")
    assert read(machine(100), log, until="2026-03-01 00:30").label.nonzero()[0].tolist() == [20]
    assert not read(machine(100), log, since="2026-03-01 00:31").label.any()
    assert not caplog.records


@pytest.mark.parametrize(
    ("period", "said"),
    [
        ({"until": "soon"}, "--until: cannot read"),
        ({"since": "2026"}, "--since: cannot read"),
        ({"since": "2030-01-01"}, "No row lies in the period"),
        ({"since": "2026-03-02", "until": "2026-03-01"}, "earlier than --until"),
    ],
)
def test_a_period_that_selects_nothing_is_refused(period, said):
    with pytest.raises(UserError, match=said):
        read(machine(100), **period)


def test_training_on_a_period_is_training_on_the_cut_file():
    frame, options = machine(600).drop("machine"), {"time": "time", "records": True}
    model = train(frame, since="2026-03-01 01:00", until="2026-03-01 08:00", **options)
    assert model.id == train(frame[60:480], **options).id


def test_evaluate_leaves_out_the_rows_and_events_from_until_on():
    summary, again = evaluated(make_model(), history(), label="failed", until="2026-03-01 00:10")
    found = summary.as_json()
    assert (found["rows_read"], found["rows_left_out"], found["events"]) == (1200, {"from_until": 600}, 1)
    assert sum(map(len, again())) == 600
