"""The same history, saved as people, historians and spreadsheets save it, gives the same rows."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from stream_detector.errors import UserError
from stream_detector.inputs.files.reader import read_frame
from stream_detector.inputs.files.tables import text, workbook
from tests.inputs.samples import PLANT, ROLES, ROWS, SENSORS, as_csv, assert_is_plant, history, later, write

CLEAN = as_csv()
HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)
time = pl.col("time")


def changed(**columns):
    return as_csv(PLANT.with_columns(**columns))


def spelled(column, spelling, frame=PLANT):
    return frame.with_columns(pl.Series(column, [spelling(value) for value in frame[column]]))


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


TEXTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "bare returns": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "tabs": as_csv(separator="\t"),
    "bars": as_csv(separator="|"),
    "all quoted": as_csv(quote_style="always"),
    "spaces after commas": as_csv(quote_style="always").replace('","', '", "'),
    "decimal commas": as_csv(separator=";", decimal_comma=True),
    "quoted decimal commas": as_csv(decimal_comma=True),
    "thousands commas": as_csv(spelled("rpm", "{:,}".format)),
    "thousands points": as_csv(
        spelled("rpm", german, spelled("pressure", german)), separator=";", decimal_comma=True
    ),
    "units in cells": as_csv(spelled("bearing temp", "{} °C".format)),
    "negatives in brackets": as_csv(spelled("bearing temp", lambda v: f"({-v})" if v < 0 else str(v))),
    "title": "Line 3 export\n\n" + CLEAN,
    "preamble": "sep=,\nSite,North\nInterval,1800\nExported,2024-04-01 08:00\n" + "# note\n" * 90 + CLEAN,
    "preamble like data": "2024-04-01 08:00,Line 3,1,2,3,4\n" + CLEAN,
    "units": HEADER + "UTC,,°C,kPa,1/min,\n,,Avg,Avg,Smp,\n" + BODY,
    "group names above": ",,Pump,,,\n" + CLEAN,
    "blank rows": HEADER + "\n,,,,,\n".join(LINES) + "  \n,,,,,\n",
    "blank columns": "".join(f",{line.rstrip()},,\n" for line in [HEADER, *LINES]),
    "stray separators": HEADER
    + "".join(line.rstrip() + "," * (i % 3) + "\n" for i, line in enumerate(LINES)),
    "header again": HEADER + "".join(LINES[:9]) + HEADER + "".join(LINES[9:]),
    "total and footer": CLEAN
    + "Total,,1,2,3,4\nExported by the historian\nChecked by the night shift,,,,,\n",
    "unnamed index": "".join(f"{i - 1 if i else ''},{line}" for i, line in enumerate([HEADER, *LINES])),
    "a stray quote": changed(note=pl.lit("x")).replace(",x\n", ',5" pipe\n', 3),
    "a note of two lines": changed(note=pl.lit('seal,\n"worn"')),
    "newest first": as_csv(PLANT.reverse()),
    "day first": as_csv(dates="%d.%m.%Y %H:%M"),
    "month first": as_csv(dates="%-m/%-d/%y %I:%M %p"),
    "year first": as_csv(dates="%y-%m-%d %H:%M"),
    "month names": as_csv(dates="%d-%b-%y %H:%M:%S"),
    "offsets": changed(time=time.dt.offset_by("330m").dt.strftime("%Y-%m-%dT%H:%M:%S+05:30")),
    "packed": as_csv(dates="%Y%m%d%H%M%S"),
    "epoch seconds": changed(time=time.dt.epoch("s")),
    "epoch nanoseconds": changed(time=time.dt.epoch("ns")),
    "date and time apart": changed(time=time.dt.strftime("%H.%M.%S"), Date=time.dt.strftime("%d/%m/%Y")),
    "yes and no": as_csv(spelled("failed", ["", "Yes"].__getitem__)),
    "true and false": as_csv(spelled("failed", ["FALSE", "TRUE"].__getitem__)),
}


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("history.csv", data)
    return buffer.getvalue()


def saved(writer):
    writer(buffer := io.BytesIO())
    return buffer.getvalue()


def with_cover(buffer, twice=False):
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet("Cover").write(0, 0, "Line 3")
        for name in ["March", "April"][: 1 + twice]:
            PLANT.write_excel(book, name, position="B4")
            book.get_worksheet_by_name(name).write(0, 0, "Export")


FILES = {
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "a.tsv.bz2": bz2.compress(TEXTS["tabs"].encode()),
    "a.csv.xz": lzma.compress(CLEAN.encode()),
    "a.zip": zipped(CLEAN),
    "a [1]*.PARQUET": saved(PLANT.write_parquet),
    "a.jsonl": PLANT.write_ndjson(),
    "a.ndjson.gz": gzip.compress(
        PLANT.write_ndjson().replace('"rpm"', '"RPM"').replace('"RPM"', '"rpm"', 9).encode()
    ),
    "a.xlsx": saved(with_cover),
    "text.xlsx": saved(spelled("rpm", german, spelled("pressure", german)).write_excel),
}


@pytest.fixture(scope="module")
def schema():
    return history(PLANT, **ROLES).schema


@pytest.mark.parametrize("kind", TEXTS)
def test_a_text_file_trains_and_scores_like_a_clean_one(tmp_path, schema, kind):
    path = write(tmp_path, TEXTS[kind])
    read = history(path, **ROLES)
    assert read.schema.sensors == SENSORS
    assert_is_plant(read.rows)
    assert_is_plant(later(schema, path, label="failed"))
    assert_is_plant(later(read.schema, write(tmp_path, CLEAN), label="failed"))


@pytest.mark.parametrize(
    "kind",
    [
        "blank rows",
        "a note of two lines",
        "a stray quote",
        "newest first",
        "month first",
        "thousands points",
        "header again",
    ],
)
def test_block_edges_change_nothing(tmp_path, monkeypatch, schema, kind):
    monkeypatch.setattr(text, "BLOCK", 170)
    assert_is_plant(later(schema, write(tmp_path, TEXTS[kind]), label="failed"))


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_gives_the_same_rows(tmp_path, schema, name):
    path = write(tmp_path, FILES[name], name)
    assert_is_plant(history(path, **ROLES).rows)
    assert_is_plant(later(schema, path, label="failed"))


@pytest.mark.parametrize("name", [name for name in FILES if name != "a.jsonl"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    with pytest.raises(UserError, match="damaged"):
        history(write(tmp_path, FILES[name][:-30], name))


def test_a_newest_first_file_keeps_its_true_positions(tmp_path, schema):
    rows = later(schema, write(tmp_path, TEXTS["newest first"]))
    assert rows.position.tolist() == list(range(ROWS, 0, -1))


def test_sensors_match_whatever_their_order_case_and_spaces(tmp_path, schema):
    frame = PLANT[:, ::-1].rename({"bearing temp": " Bearing_Temp ", "rpm": "RPM", "time": "Timestamp"})
    assert_is_plant(later(schema, write(tmp_path, as_csv(frame)), label="failed"))


def test_a_missing_sensor_is_named_with_the_closest_column(schema):
    with pytest.raises(UserError, match=r'no column "pressure"\. Closest: "pressure2"'):
        later(schema, PLANT.rename({"pressure": "pressure2"}))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_then_remembered(tmp_path, encoding):
    content = CLEAN.replace("bearing temp", "temp °C")
    path = write(tmp_path, content.encode(encoding))
    with pytest.raises(UserError, match=r"not UTF-8 text.*--encoding"):
        history(path)
    schema = history(path, encoding=encoding, **ROLES).schema
    assert_is_plant(later(schema, path, label="failed"))
    assert_is_plant(later(schema, write(tmp_path, content), label="failed"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig"])
def test_ids_stay_the_same_when_a_file_is_saved_again_as_utf_8(tmp_path, encoding):
    content = CLEAN.replace("007", "Süd")
    schema = history(write(tmp_path, content.encode("cp1252")), encoding="cp1252", **ROLES).schema
    assert later(schema, write(tmp_path, content.encode(encoding))).names == ["Süd", "pump, b"]


def test_the_remembered_encoding_holds_for_a_file_that_needs_it_only_near_its_end(tmp_path):
    content = CLEAN.replace("007", "Süd")
    schema = history(write(tmp_path, content.encode("cp1252")), encoding="cp1252", **ROLES).schema
    long = CLEAN + CLEAN.split("\n", 1)[1] * (400_000 // len(CLEAN)) + content.split("\n", 1)[1]
    assert "Süd" in later(schema, write(tmp_path, long.encode("cp1252"))).names


def test_nested_parquet_columns_are_named_by_their_paths(tmp_path):
    frame = PLANT.select("time", "machine", motor=pl.struct("rpm", oil=pl.struct("pressure")))
    read = history(write(tmp_path, saved(frame.write_parquet), "a.parquet"), stream="machine")
    assert read.schema.sensors == ("motor.rpm", "motor.oil.pressure")
    np.testing.assert_array_equal(read.rows.values, PLANT["rpm", "pressure"].to_numpy())


def test_a_header_row_is_remembered_yet_a_clean_file_still_reads(tmp_path):
    path = write(tmp_path, "time,a,b,c,d,e\n" + CLEAN)
    schema = history(path, header_row=2, **ROLES).schema
    assert_is_plant(later(schema, path, label="failed"))
    assert_is_plant(later(schema, write(tmp_path, CLEAN), label="failed"))


def test_two_sheets_of_readings_need_a_choice(tmp_path):
    path = write(tmp_path, saved(lambda buffer: with_cover(buffer, twice=True)), "a.xlsx")
    with pytest.raises(UserError, match=r'"March", "April"\. Give --sheet March or --sheet April'):
        history(path)
    assert_is_plant(history(path, sheet="april", **ROLES).rows)


def test_a_workbook_keeps_every_digit(tmp_path):
    frame = pl.DataFrame({"a": [1e-12, 0.123456789012345, 1.234], "b": ["1,5", "Bad", "2,5"]})
    rows = history(write(tmp_path, saved(frame.write_excel), "a.xlsx")).rows
    assert rows.values[:, 0].tolist() == frame["a"].to_list()


def test_a_workbook_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 1000)
    with pytest.raises(UserError, match="save it as CSV"):
        history(write(tmp_path, FILES["a.xlsx"], "a.xlsx"))


def pandas_frames():
    frame = pd.DataFrame(PLANT.to_dict(as_series=False))
    yield frame
    yield frame.set_index("time").rename_axis(None)
    yield frame.set_index(["machine", "time"])
    yield frame.convert_dtypes().astype({"machine": "category"})
    yield frame.assign(time=frame["time"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    yield frame.astype(object)


@pytest.mark.parametrize("frame", [PLANT, PLANT.lazy(), *pandas_frames()])
def test_a_frame_gives_the_same_rows(schema, frame):
    rows = history(frame, **ROLES).rows
    assert_is_plant(rows)
    again = read_frame(frame, schema)
    assert (again.values == rows.values).all()
    assert (again.time == rows.time).all()


def test_a_frame_for_the_detector_is_never_reordered_and_may_be_empty(schema):
    assert read_frame(PLANT.reverse(), schema).values[0].tolist() == list(PLANT[SENSORS].row(-1))
    assert read_frame(PLANT.clear(), schema).values.shape == (0, 3)


def test_the_frame_of_the_caller_is_left_alone():
    frame = pl.DataFrame({"a": [1.0, -200.0, 3.0]})
    read_frame(frame, history(frame, missing=-200).schema)
    assert frame["a"].to_list() == [1, -200, 3]
