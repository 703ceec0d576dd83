"""How single cells become times, numbers and text."""

import numpy as np
import polars as pl
import pytest

from stream_detector.inputs.batch import NO_TIME
from stream_detector.inputs.cells.names import to_text
from stream_detector.inputs.cells.numbers import to_numbers
from stream_detector.inputs.cells.spreadsheets import as_inert_text
from stream_detector.inputs.cells.times import to_ticks
from stream_detector.settings.files import FileFormat
from tests.inputs.samples import ticks

OSLO = FileFormat(day_first=True, timezone="Europe/Oslo")
TIMES = {
    "2024-01-02T03:04:05Z": ticks(2024, 1, 2, 3, 4, 5),
    "2024-01-02 03:04:05.5-0230": ticks(2024, 1, 2, 5, 34, 5, 500000),
    "2024-01-02 03:04:05,250": ticks(2024, 1, 2, 2, 4, 5, 250000),
    "2024-01-02 03:04:05 UTC": ticks(2024, 1, 2, 3, 4, 5),
    " 2024/7/2 ": ticks(2024, 7, 1, 22),
    "20240102T030405Z": ticks(2024, 1, 2, 3, 4, 5),
    "2.1.24 3.04.05": ticks(2024, 1, 2, 2, 4, 5),
    "2/1/99 12:30 AM": ticks(1999, 1, 1, 23, 30),
    "02/01/2024 15:30": ticks(2024, 1, 2, 14, 30),
    "Jan 14, 2011 1:05 PM": ticks(2011, 1, 14, 12, 5),
    "Tue, 2 January 2024 03:04:05 GMT": ticks(2024, 1, 2, 3, 4, 5),
    "2024-10-27 02:30": ticks(2024, 10, 27, 0, 30),  # happens twice
    "2024-03-31 02:30": ticks(2024, 3, 31, 1, 30),  # never happens
    "02.01.2024 03:04:05,5": ticks(2024, 1, 2, 2, 4, 5, 500000),
    "2024-01-01 24:00": ticks(2024, 1, 1, 23),
    "1700000000.25": 1700000000_250000,
    "1700000000250": 1700000000_250000,
    "1700000000250001": 1700000000_250001,
    "1700000000250001999": 1700000000_250001,
    "01/13/2024": NO_TIME,
    "2024-02-30": NO_TIME,
    "2024-01-02 03:04 EST": NO_TIME,
    "1e300": NO_TIME,
    "": NO_TIME,
    None: NO_TIME,
}


@pytest.mark.parametrize("cell", TIMES)
def test_a_time_is_read_alone(cell):
    assert to_ticks(pl.Series([cell], dtype=pl.String), "date", OSLO)[0] == TIMES[cell]


def test_no_neighbour_changes_a_time():
    cells = list(TIMES)
    for first in range(len(cells)):
        turned = cells[first:] + cells[:first]
        assert to_ticks(pl.Series(turned, dtype=pl.String), "date", OSLO).tolist() == [
            TIMES[c] for c in turned
        ]


def test_the_order_of_day_and_month_is_never_assumed():
    assert (
        to_ticks(pl.Series(["01/02/2024", "24-01-02", "14-May-11"]), "date", FileFormat()) == NO_TIME
    ).all()


def test_iso_is_read_beside_any_time_format():
    cells = pl.Series(["002 2024 03h04:05.25", "2024-01-02T03:04:05.25Z"])
    read = to_ticks(cells, "date", FileFormat(time_format="%j %Y %Hh%M:%S.%f"))
    assert read.tolist() == [ticks(2024, 1, 2, 3, 4, 5, 250000)] * 2


def test_a_counter_is_a_number_or_a_time_of_day():
    read = to_ticks(pl.Series(["7", "1e+05", "0.1", "01:00:30", "x"]), "counter", FileFormat())
    assert read.tolist() == [7 * 10**6, 10**11, 10**5, 3630 * 10**6, NO_TIME]


@pytest.mark.parametrize(
    ("cell", "unsettled", "point", "comma"),
    [
        ("1,234", None, 1234, 1.234),
        ("1.234", 1.234, 1.234, 1234),
        ("0,123", 0.123, 0.123, 0.123),
        ("1.234,5", 1234.5, 1234.5, 1234.5),
        ("1,234.5", 1234.5, 1234.5, 1234.5),
        ("1\u202f234,5", 1234.5, 1234.5, 1234.5),
        ("\u22121,5e3", -1500, -1500, -1500),
        ("12-", -12, -12, -12),
        ("True", 1, 1, 1),
        ("1,2,3", None, None, None),
        ("Calc Failed", None, None, None),
        ("<0.1", None, None, None),
    ],
)
def test_a_number_needs_the_decimal_mark_only_where_it_reads_either_way(cell, unsettled, point, comma):
    read = [to_numbers(pl.Series([cell]), mark, local=True)[0] for mark in (None, "point", "comma")]
    assert read == [unsettled, point, comma]


def test_text_gives_the_same_bits_as_the_number_that_it_spells():
    numbers = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)
    assert to_numbers(pl.Series([repr(number) for number in numbers.tolist()])).to_list() == numbers.tolist()


def test_an_id_is_the_same_text_whatever_its_type():
    assert [to_text(pl.Series([cell]))[0] for cell in (7, 7.0, " 7", "007", " ")] == [
        "7",
        "7",
        "7",
        "007",
        None,
    ]


def test_text_that_was_guarded_for_a_spreadsheet_comes_back():
    ids = ["=A1", "-x", "'quoted'"]
    assert to_text(as_inert_text(pl.DataFrame({"id": ids}))["id"]).to_list() == ids
