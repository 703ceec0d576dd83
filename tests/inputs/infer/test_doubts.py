"""Where a file could be misread, it is settled by evidence or refused with the option that settles it."""

import numpy as np
import pytest

from stream_detector.errors import UserError
from stream_detector.inputs.batch import NO_STREAM, NO_TIME
from stream_detector.inputs.files.tables import text
from tests.inputs.samples import history, later, ticks, write

ONE_DAY = "time,a\n01/02/2024 08:00,1.5\n01/02/2024 09:00,2.5\n"
RAGGED = "time,a,b\n1,1.5,2\n2,3.5\n3,4.5,5\n"
SIDE_BY_SIDE = "Flow,,,Daily,\nDate,kw,,Date,kwh\n" + "".join(
    f"2024-01-01 0{i}:00,{i}.5,,2024-01-0{i + 1} 00:00,9\n" for i in range(4)
)
REFUSED = [
    (ONE_DAY, '"01/02/2024 08:00". Give --day-first or --month-first'),
    ("time,a\n01/02/2024,1\n02/02/2024,5\n03/02/2024,2\n", "--day-first or --month-first"),
    ("time,a\n15-03-24 08:00,1\n15-03-24 09:00,5\n", "--day-first or --year-first"),
    ("time,a\n2024-01-01,1\n2024-01-32,5\n2024-01-03,2\n", '"2024-01-32" in row 2 .*--time-format'),
    ("time,a\nweek one,1\nweek two,5\n", '"week one" in row 1 .*--time-format'),
    ("time,a\n45360.25,1\n45360.5,5\n", "--time-format excel"),
    ("made,sold,a\n2024-01-01,2024-02-01,1\n2024-01-02,2024-02-03,5\n", "--time made or --time sold"),
    ("a;b\n1,234;7\n2,345;9\n", '"1,234" in "a" .*--decimal comma or --decimal point'),
    ("a;b\n1.234;7\n987;9\n", '"1.234" in "a" .*--decimal'),
    (RAGGED, "row 2 of the data has 2 cells under 3 names.*--ragged-rows pad"),
    ("a,b\n1.5,2\n3,5,4\n4.5,5\n", "row 2 of the data has 3 cells under 2 names"),
    ("a,b\n1.5,2,7\n3\n4.5,5\n", "row 1 of the data has 3 cells"),
    ('a,b,c\n1,2,3\n4,"5,6\n7,8,9\n1,2,3\n', "row 2 of the data has 2 cells"),
    ("1,2\n3,4\n", "--header-row"),
    ("a,a\n1,2\n3,4\n", 'two columns named "a".*--ignore .a \\(2\\)'),
    (SIDE_BY_SIDE, "two tables side by side.*--ignore .Date \\(2\\),kwh"),
    (
        "time,name,value\n" + "".join(f"{i // 3},t{i % 3},{i}\n" for i in range(12)),
        "--tag name --value value",
    ),
    ("name,kind\nx,y\nz,w\n", "no column of numbers"),
    ("a,b\n", "no rows of data"),
    ("", "no rows of data"),
    ("a," * 5001 + "\n" + "1," * 5001, "limit is 5,000"),
    ("a\n" + "1" * 1_300_000, "line of more than 1,000,000 characters"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=range(len(REFUSED)))
def test_the_refusal_names_the_cause_and_the_fix(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        history(write(tmp_path, content))


def test_a_settled_order_is_remembered_and_yields_to_evidence_and_options(tmp_path):
    path = write(tmp_path, ONE_DAY)
    schema = history(path, day_first=True).schema
    assert later(schema, path).time[0] == ticks(2024, 2, 1, 8)
    assert later(schema, path, month_first=True).time[0] == ticks(2024, 1, 2, 8)
    shown = write(tmp_path, ONE_DAY + "01/13/2024 08:00,3\n")
    assert later(schema, shown).time[0] == ticks(2024, 1, 2, 8)
    with pytest.raises(UserError, match="row 3 of the data is not a date with the day first"):
        later(schema, shown, day_first=True)


def test_one_file_shows_the_order_for_the_others(tmp_path):
    shown = write(tmp_path, ONE_DAY.replace("01/", "13/"), "b.csv")
    assert history(write(tmp_path, ONE_DAY, "a.csv"), shown).rows.time[0] == ticks(2024, 2, 1, 8)


def test_zone_and_sentinel_are_remembered(tmp_path):
    path = write(tmp_path, "time,a\n2024-07-01 12:00,-200\n2024-07-01 13:00,2\n")
    rows = later(history(path, timezone="Europe/Oslo", missing=-200).schema, path)
    assert rows.time[0] == ticks(2024, 7, 1, 10)
    np.testing.assert_array_equal(rows.values, [[np.nan], [2]])


def test_day_numbers_of_a_spreadsheet_are_dates_when_the_user_says_so(tmp_path):
    path = write(tmp_path, "time,a\n45360.25,1\n45360.3333333333,5\n")
    assert history(path, time_format="excel").rows.time.tolist() == [
        ticks(2024, 3, 9, 6),
        ticks(2024, 3, 9, 8),
    ]


def test_a_counter_is_not_taken_for_the_dates_of_the_history(tmp_path):
    schema = history(write(tmp_path, ONE_DAY), day_first=True).schema
    with pytest.raises(UserError, match="holds no dates"):
        later(schema, write(tmp_path, "time,a\n1,1\n2,5\n"))


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [("7", "1e+05", [7, 1e5]), ("7", "Bad", [7, np.nan]), ("7", "2,5", [7, 2.5]), ("Bad", "2.5", [np.nan, 2.5]),
     ("", "2.5", [np.nan, 2.5]), ("1,234", "0,5", [1.234, 0.5]), ("1,234", "0.5", [1234, 0.5]),
     ("2,5", "1.234", [2.5, 1234]), ("2,5", "0.25", [2.5, 0.25])],
)  # fmt: skip
def test_a_column_may_change_its_spelling_late_in_a_file(tmp_path, monkeypatch, early, late, expected):
    monkeypatch.setattr(text, "HEAD", 20)
    monkeypatch.setattr(text, "BLOCK", 300)
    rows = history(write(tmp_path, "a;b\n" + f"3;{early}\n" * 200 + f"4;{late}\n")).rows
    np.testing.assert_array_equal(rows.values[[0, -1], 1], expected)


def test_a_cell_in_another_unit_is_missing_and_is_reported(tmp_path, caplog):
    rows = history(write(tmp_path, "a,b\n1,5 kW\n4,900 V\n2,6 kW\n")).rows
    np.testing.assert_array_equal(rows.values[:, 1], [5, np.nan, 6])
    assert '"900 V"' in caplog.text


def test_ragged_rows_are_skipped_or_padded_on_request(tmp_path):
    path = write(tmp_path, RAGGED)
    np.testing.assert_array_equal(history(path, ragged_rows="pad").rows.values[1], [3.5, np.nan])
    skipped = history(path, ragged_rows="skip").rows
    assert skipped.time.tolist() == [10**6, NO_TIME, 3 * 10**6]
    assert np.isnan(skipped.values[1]).all()


def test_a_cut_last_row_is_counted_and_its_cells_are_not_used(tmp_path, caplog):
    rows = history(write(tmp_path, "time,a,b\n1,71.5,2\n2,72.5,3\n3,7")).rows
    np.testing.assert_array_equal(rows.values[:, 0], [71.5, 72.5, np.nan])
    assert "row 3 of the data is cut" in caplog.text


def test_rows_without_a_time_or_stream_stay(tmp_path):
    read = history(write(tmp_path, "time,m,a\n,x,1\n2024-01-01,,5\n2024-01-02,x,3\nNaT,x,2\n"), stream="m")
    assert (read.rows.time == NO_TIME).tolist() == [True, False, False, True]
    assert (read.rows.stream == NO_STREAM).tolist() == [False, True, False, False]
    assert read.notes == ["2 rows without a time cannot be used.", "1 row without a stream cannot be used."]


def test_a_second_table_can_be_left_out(tmp_path):
    assert history(write(tmp_path, SIDE_BY_SIDE), ignore="Date (2),kwh").schema.sensors == ("kw",)


def test_a_label_of_another_kind_is_refused(tmp_path):
    with pytest.raises(UserError, match='the label "2" in row 2'):
        history(write(tmp_path, "a,y\n1,0\n5,2\n"), label="y")


def test_json_lines_may_nest_mix_types_and_start_a_key_late(tmp_path):
    content = '{"m":{"t":1}}\n\n{"m":{"t":"Bad"},"p":true}\n{"m":{"t":NaN},"p":2.5}\n'
    read = history(write(tmp_path, content, "a.jsonl"))
    assert read.schema.sensors == ("m.t", "p")
    np.testing.assert_array_equal(read.rows.values, [[1, np.nan], [np.nan, 1], [np.nan, 2.5]])
    with pytest.raises(UserError, match="line 5 is not a JSON object"):
        history(write(tmp_path, content + '{"m":', "a.jsonl"))
