"""What `train` takes for sensors, streams and labels, and what it says about them."""

import numpy as np
import polars as pl
import pytest

from stream_detector.errors import UserError
from stream_detector.inputs.batch import DEFAULT_STREAM, NO_TIME
from stream_detector.inputs.files.reader import read_batches
from stream_detector.inputs.files.tables import text
from tests.inputs.samples import PLANT, ROLES, ROWS, SENSORS, as_csv, assert_is_plant, history, later, write

ONE_MACHINE = PLANT.filter(machine="007").drop("machine", "failed")
READINGS = ONE_MACHINE.unpivot(index="time", variable_name="tag")
TAGS = {"tag": "tag", "value": "value"}


def test_the_account_names_each_column_that_is_left_out(tmp_path):
    frame = PLANT.with_columns(
        RECORD=pl.int_range(ROWS), shift=pl.lit("night"), spare=None, old=1.5,
        pressure=pl.when(pl.int_range(ROWS) % 9 == 0).then(-200).otherwise("pressure"),
    )  # fmt: skip
    path = write(tmp_path, as_csv(frame, dates="%d/%m/%Y %H:%M"))
    read = history(path, ignore="OLD", **ROLES)
    np.testing.assert_array_equal(read.rows.values, frame[SENSORS].to_numpy())
    assert read.describe() == [
        f"Read 48 rows from {path}.",
        'Time ("time", day first): 2024-03-09T20:00:00Z to 2024-03-10T07:30:00Z, every 30 minutes.',
        '2 streams: "007", "pump, b".',
        '3 sensors: "bearing temp", "pressure", "rpm".',
        "3 labelled rows.",
        'Left out "old": named in --ignore.',
        'Left out "RECORD": it counts rows.',
        'Left out "shift": it holds text.',
        'Left out "spare": it has no numbers.',
        '-200 looks like a mark for a missing reading in "pressure"; if it is, give --missing=-200.',
    ]


def test_the_account_does_not_count_a_context_among_the_sensors():
    lines = history(PLANT, context="rpm", **ROLES).describe()
    assert lines[3:5] == ['2 sensors: "bearing temp", "pressure".', 'Context: "rpm".']


def test_temperatures_named_like_times_are_sensors():
    read = history(pl.DataFrame({"t": [0.0, 0.5, 1.0], "T": [20.5, 20.7, 21], "Ts": [3.0, 4.5, 5]}))
    assert (read.schema.columns.time, read.schema.sensors) == (("t",), ("T", "Ts"))


def test_the_time_of_records_is_no_sensor_sets_no_order_and_may_be_absent_later():
    read = history(pl.DataFrame({"Time": [9, 5, 1], "amount": [1.0, 7, 3]}), records=True)
    assert read.rows.values.tolist() == [[1], [7], [3]]
    assert later(read.schema, pl.DataFrame({"amount": [2.0]})).time.tolist() == [NO_TIME]


def test_the_row_above_tells_equal_names_apart(tmp_path):
    path = write(tmp_path, ",Pump,,Fan,\ntime,temp,amps,temp,amps\n2024-01-01,1,2,3,4\n2024-01-02,4,3,2,1\n")
    assert history(path).schema.sensors == ("Pump temp", "Pump amps", "Fan temp", "Fan amps")


def test_options_take_the_spelling_of_the_file(tmp_path):
    frame = PLANT.with_columns(pl.lit(2.5).alias("Inverter 1, KW"), Order=pl.lit("0042"), Kind=pl.lit("a"))
    read = history(frame, ignore="inverter 1, kw", keep="order", where=["RPM>0", "kind==a"], **ROLES)
    assert read.schema.sensors == SENSORS
    assert read.schema.columns.where == ("rpm>0", "Kind==a")
    assert read.rows.extras.row(0, named=True) == {"Order": "0042", "Kind": "a"}


def test_files_are_separate_runs_and_a_lone_file_is_the_default_stream(tmp_path):
    for name in ("run10.csv", "run2.csv", "b/run2.csv", ".hidden.csv", "notes.txt"):
        write(tmp_path, as_csv(ONE_MACHINE), name)
    assert history(tmp_path).rows.names == ["b/run2.csv", "run2.csv", "run10.csv"]
    assert history(tmp_path / "run2.csv").rows.names == [DEFAULT_STREAM]


def test_streams_run_on_through_files_in_the_order_of_time(tmp_path):
    write(tmp_path, as_csv(PLANT[:20].with_columns(note=pl.lit("x"))), "mar.csv")
    write(tmp_path, as_csv(PLANT[20:].with_columns(remark=pl.lit("y"))), "apr.csv")
    read = history(tmp_path, **ROLES)
    assert_is_plant(read.rows)
    assert_is_plant(later(read.schema, tmp_path, label="failed"))


def test_a_long_file_comes_in_bounded_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 200)
    batches = list(read_batches([write(tmp_path, as_csv())], history(PLANT, **ROLES).schema))
    assert max(map(len, batches)) < 7
    assert np.concatenate([batch.position for batch in batches]).tolist() == list(range(1, ROWS + 1))


@pytest.mark.parametrize("readings", [READINGS.sort("time"), READINGS, READINGS.reverse()])
def test_one_tag_a_row_comes_in_time_order(tmp_path, readings):
    markers = "2024-03-09 20:00:00,$RT_OFF$,0\n2024-03-09 20:00:00,mode,Auto\n"
    path = write(tmp_path, as_csv(readings).replace("\n", "\n" + markers, 1))
    read = history(path, **TAGS)
    assert read.schema.sensors == SENSORS
    assert set(read.left_out) == {"$RT_OFF$", "mode"}
    assert read.interval == 1800 * 10**6
    for rows in (read.rows, later(read.schema, path)):
        assert (np.diff(rows.time) >= 0).all()
        assert (rows.tag == -1).sum() == 2
        for i, sensor in enumerate(SENSORS):
            assert rows.values[rows.tag == i, 0].tolist() == ONE_MACHINE[sensor].to_list()


def test_a_tag_can_be_ignored():
    assert history(READINGS, ignore="RPM", **TAGS).schema.sensors == SENSORS[:2]


@pytest.mark.parametrize(
    ("log", "marked"),
    [
        ("time,machine,note\n2024-03-09 21:00,007,seal\n", [4]),
        ("time,machine\n2024-03-09 21:10,007\n2030-01-01 00:00,007\n", [6]),
        ('time,asset\n2024-03-10 08:00,"Pump, B"\n', [47]),
        ("time\n2024-03-09T22:00:00+01:00\n", [4, 5]),
        ("machine;start;end\n007;2024-03-09 21:00;2024-03-09 22:00\n007;2024-03-10 00:00;\n", [4, 6, 8, 16]),
        (
            "Machine,Start Date,Start Time,End Date,End Time\n007,2024-03-09,23:30,2024-03-10,00:00\n",
            [14, 16],
        ),
        ("Date,From,To,Stream\n2024-03-09,21:00,21:30,007\n", [4, 6]),
    ],
)
def test_a_maintenance_log_labels_rows(tmp_path, log, marked):
    events, frame = write(tmp_path, log, "log.csv"), PLANT.drop("failed")
    read = history(frame, stream="machine", events=events)
    assert np.flatnonzero(read.rows.label).tolist() == marked
    assert np.flatnonzero(later(read.schema, frame, events=events).label).tolist() == marked


def test_an_event_in_a_stoppage_marks_the_last_row_before_it(tmp_path):
    frame = pl.DataFrame({"time": [1, 2, 3, 50, 51], "a": [1.0, 3, 2, 5, 4]})
    assert history(frame, events=write(tmp_path, "time\n4\n")).rows.label.tolist() == [0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("time,machine\n2024-03-09 21:00,7\n", "No entry of .* falls within the data"),
        ("start,end\n2024-03-09 23:00,2024-03-09 21:00\n", "entry 1 .* ends before it starts"),
        ("what,cost\nseal,3\n", 'needs a column "time"'),
        ("time\n09/03/2024 21:00\n", "--day-first"),
    ],
)
def test_a_log_that_cannot_be_used_is_refused(tmp_path, log, message):
    with pytest.raises(UserError, match=message):
        history(PLANT, stream="machine", events=write(tmp_path, log))


def test_a_logs_column_of_stream_ids_is_found_by_what_it_holds(tmp_path, caplog):
    frame = pl.DataFrame({"cycle": [1, 2, 4] * 2, "machine": ["K-1"] * 3 + ["K-2"] * 3, "x": [1.5, 3, 2] * 2})
    log = write(tmp_path, "time,Anlage\n2,K-2\n4,K3\n")
    assert history(frame, time="cycle", stream="machine", events=log).rows.label.tolist() == [
        0,
        0,
        0,
        0,
        1,
        0,
    ]
    assert 'entry 2 (stream "K3") matches no stream' in caplog.text
