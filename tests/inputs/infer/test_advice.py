"""The options that a refusal offers do read the file."""

import random
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from stream_detector.errors import UserError
from stream_detector.inputs.files.choices import Unsettled
from stream_detector.model.file.schema import Schema
from tests.inputs.samples import history, later, ticks, write
from tests.support.models import make_model

TIMES = [datetime(2025, 3, 1, 20) + timedelta(minutes=30 * i) for i in range(60)]
VALUES = np.random.default_rng(0).normal(50, 5, (60, 2)).round(2)
ROWS = pl.DataFrame({"time": TIMES, "flow": VALUES[:, 0], "temp": VALUES[:, 1]})


def choices(path, **options):
    with pytest.raises(Unsettled) as refusal:
        history(path, **options)
    return refusal.value.choices


def test_tags_and_machines_in_one_column_of_values_are_refused_with_options_that_work(tmp_path):
    long = pl.concat(ROWS.with_columns(id=pl.lit(name)) for name in "ab").unpivot(
        index=["time", "id"], variable_name="_field", value_name="_value"
    )
    table = long.with_columns(table=pl.int_range(pl.len()) // 60, _measurement=pl.lit("air"))
    path = write(tmp_path, "#group,true,true,true,false,false,true\n" + table.write_csv())
    assert choices(path)[0] == {"tag": "_field", "value": "_value", "stream": "id"}
    assert choices(path, tag="_field", value="_value") == [{"stream": "id"}]
    assert history(path, **choices(path)[0]).schema.sensors == ("flow", "temp")


@pytest.mark.parametrize("spelling", ["%H%M", "%H%M%S", "%Hh%M", "%-Hh%M", "%H.%M Uhr"])
def test_a_time_of_day_in_an_odd_spelling_never_becomes_a_sensor(tmp_path, spelling):
    rows = ROWS.with_columns(hora=pl.col("time").dt.strftime(spelling), time=pl.col("time").dt.date())
    path = write(tmp_path, rows.write_csv())
    read = history(path, **choices(path)[0])
    assert (read.schema.sensors, read.rows.time.tolist()) == (("flow", "temp"), list(map(ticks, TIMES)))


def test_a_time_of_day_that_no_option_reads_is_refused_all_the_same(tmp_path):
    minute = pl.col("time").dt.hour().cast(int) * 60 + pl.col("time").dt.minute()
    with pytest.raises(UserError, match=r'"minute" may hold the time of day.*--time'):
        history(write(tmp_path, ROWS.with_columns(minute=minute, time=pl.col("time").dt.date()).write_csv()))


def test_a_long_preamble_that_looks_like_data_is_skipped(tmp_path):
    preamble = "Measurement\t\nVersion\t0.92\n" + "Operator\tuser\n" * 12 + "Samples\t60\t60\t\n"
    rows = "".join(f"\t{a}\t{b}\n" for a, b in VALUES)
    path = write(tmp_path, f"{preamble}X_Value\tflow\ttemp\tComment\n{rows}", "a.lvm")
    assert choices(path) == [{"ragged_rows": "pad"}]
    np.testing.assert_array_equal(history(path, ragged_rows="pad").rows.values, VALUES)


def test_a_rows_end_is_no_second_table_but_another_timeline_is(tmp_path):
    rows = ROWS.select(
        start_time="time", flow="flow", end_time=pl.col("time").dt.offset_by("50s"), temp="temp"
    )
    assert history(rows, time="start_time").schema.sensors == ("flow", "temp")
    daily = rows.with_columns(end_time=pl.Series([TIMES[0] + timedelta(days=i) for i in range(60)]))
    assert choices(daily, time="start_time") == [{"ignore": ("end_time", "temp")}]


def test_of_two_columns_named_as_times_the_plausible_one_is_taken():
    rows = ROWS.with_columns(timestamp=pl.col("time").dt.epoch("s"), time=pl.int_range(60))
    assert history(rows).schema.columns.time == ("timestamp",)


@pytest.mark.parametrize("options", [{}, {"time": "Logged, at, UTC", "keep": "Flow, m3/h"}])
def test_a_name_may_hold_commas(tmp_path, options):
    path = write(tmp_path, ROWS.rename({"time": "Logged, at, UTC", "flow": "Flow, m3/h"}).write_csv())
    schema = history(path, **options).schema
    assert Schema.model_validate_json(schema.model_dump_json()) == schema
    assert later(schema, path).time.tolist() == list(map(ticks, TIMES))


def test_a_model_given_as_data_is_said_to_be_one(tmp_path):
    with pytest.raises(UserError, match="is a model, not data"):
        history(write(tmp_path, make_model().to_bytes(), "plant.model"))


@pytest.mark.parametrize("seed", range(12))
def test_every_choice_reads_the_file_and_one_reads_it_rightly(tmp_path, seed):
    rng, flaws = random.Random(seed), set()
    while not flaws:
        flaws = {
            flaw for flaw in ("order", "thousands", "two dates", "machines", "ragged") if rng.random() < 0.4
        }
    rows = ROWS[:8].with_columns(flow=pl.int_range(8) * 7 % 5 + 1200, note=None)
    rows = pl.concat(rows.with_columns(unit=pl.lit(name)) for name in "ab"[: 1 + ("machines" in flaws)])
    right = rows["time"].dt.epoch("us").to_list(), rows.select("flow", "temp").rows()
    rows = rows.select("time", "unit", "flow", "temp", "note")
    if "two dates" in flaws:
        rows = rows.select(
            pl.col("time").alias("made"), pl.col("time").dt.offset_by("1m").alias("sold"), pl.exclude("time")
        )
    if "thousands" in flaws:
        rows = rows.with_columns(
            flow=pl.Series([f"{n:,}" for n in rows["flow"]]), temp=pl.col("temp").cast(int)
        )
        right = right[0], [(flow, int(temp)) for flow, temp in right[1]]
    text = rows.write_csv(datetime_format="%d/%m/%Y %H:%M" if "order" in flaws else "%Y-%m-%d %H:%M")
    path = write(tmp_path, text.replace(",\n", "\n") if "ragged" in flaws else text)
    read = [history(path, **choice).rows for choice in choices(path)]
    assert right in [(each.time.tolist(), list(map(tuple, each.values.tolist()))) for each in read]


def test_rows_out_of_order_or_in_parts_show_the_true_interval():
    swapped = ROWS[[i + (-1) ** i * (i % 6 < 4) for i in range(60)]]
    parts = [ROWS.select("time", name, id=pl.lit(name)) for name in ("flow", "temp")]
    apart = [parts[0], parts[1].with_columns(pl.col("time").dt.offset_by("3ms"))]
    for rows in (swapped, *(pl.concat(each, how="diagonal").sort("time") for each in (parts, apart))):
        assert history(rows).interval == 1800 * 10**6
