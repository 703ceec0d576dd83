"""Causes and planned work, from a maintenance log or the history."""

import numpy as np
import pytest

from stream_detector import UserError
from stream_detector.engine.engine import Engine
from stream_detector.engine.rows import RESET
from tests.inputs.samples import history, later, write
from tests.support.histories import machine
from tests.support.models import make_model

LOG = """start,end,type,why
2026-03-01 00:10,,Failure,seal
2026-03-01 00:20,2026-03-01 00:25,planned,oil change
2026-03-01 00:40,,failure,
"""
ROWS = machine(60).drop("machine")


@pytest.fixture
def logged(tmp_path):
    log = write(tmp_path, LOG, "log.csv")
    return history(ROWS, events=log, cause="why", events_where="type==failure"), log


def test_only_failures_are_events_and_they_carry_their_causes(logged):
    found, log = logged
    for rows in (found.rows, later(found.schema, ROWS, events=log)):
        assert np.flatnonzero(rows.label).tolist() == [10, 40]
        assert rows.cause[rows.label].tolist() == ["seal", None]


@pytest.mark.parametrize(
    "names", ["time,restart_time", "failed_at,restarted_at", "failure_start,LineRestart"]
)
def test_a_failure_does_not_start_at_its_restart(tmp_path, names):
    log = write(tmp_path, f"{names}\n2026-03-01 00:10,2026-03-01 00:30\n", "log.csv")
    assert np.flatnonzero(history(ROWS, events=log).rows.label).tolist() == [10]


def test_levels_settle_again_after_planned_work(logged):
    rows = logged[0].rows
    flags = Engine(make_model(logged[0].schema.sensors, interval=60)).process(rows).flags
    assert np.flatnonzero(flags & RESET).tolist() == [26]


def test_a_column_of_numbered_causes_is_no_sensor():
    failed = np.arange(60) == 30
    found = history(ROWS.with_columns(failed=failed, Code=7 * failed), label="failed", cause="code")
    assert "Code" not in found.schema.sensors
    assert found.rows.cause[30] == "7"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cause": "whence", "events": True}, 'no column "whence"'),
        ({"events_where": "sort==failure", "events": True}, 'no column "sort"'),
        ({"events_where": "type==failure"}, "name the log with --events"),
        ({"cause": "temp"}, "--label or --events"),
    ],
)
def test_a_missing_column_or_log_is_refused(tmp_path, options, message):
    log = write(tmp_path, LOG, "log.csv") if options.get("events") else None
    with pytest.raises(UserError, match=message):
        history(ROWS, **options | {"events": log})


def test_a_comparison_that_no_entry_meets_shows_what_the_column_holds(tmp_path, caplog):
    history(ROWS, events=write(tmp_path, LOG, "log.csv"), events_where="type==falure")
    assert 'meets --events-where. "type" holds "Failure", "planned", "failure".' in caplog.text


def test_entries_after_the_data_are_not_taken_for_those_of_an_unknown_stream(tmp_path, caplog):
    history(ROWS, events=write(tmp_path, f"{LOG}2026-04-01 00:00,,failure,\n", "log.csv"))
    assert "entries from before or after the data are not used (1)" in caplog.text
    assert "matches no stream" not in caplog.text
