"""A cell reads the same in a file, a frame and a message, in a whole row or as a tag's reading."""

import numpy as np
import polars as pl
import pytest

from stream_detector.inputs.files.reader import read_frame
from stream_detector.model.file.schema import Schema
from tests.inputs.samples import history, later, write
from tests.support.messages import decode, schema_of

CELLS = {
    "": {
        "71.5": 71.5, " 71,5 ": 71.5, "1e+05": 1e5, "1,234.5": 1234.5, "(3.2)": -3.2, "true": 1, "FALSE": 0,
        "70.5 °C": 70.5, "45%": 45, "3 bar": 3, "Bad": None, "NaN": None, "inf": None, "#N/A": None, "": None,
        "500 Timeout": None, "12A": None, "2.4 kW": None, "-200": None,
    },
    "W": {"800 W": 800, "2.4 kW": 2400, "2,4 kW": 2400, "1 MW": 1e6, "500 mW": 0.5, "7": 7, "3 kWh": None, "5 V": None},
    "mm/s": {"2 mm/s": 2, "1 m/s": 1000, "500 \u00b5m/s": 0.5, "1 m/s2": None},
    "min": {"2 min": 2, "2 in": None},
    "m2": {"2 m2": 2, "2 cm2": None},
}  # fmt: skip


def in_file(rows, schema, folder):
    return later(schema, write(folder, rows.write_csv()))


def in_frame(rows, schema, folder):
    return read_frame(rows, schema)


def in_messages(rows, schema, folder):
    return decode(rows.to_dicts(), schema).batch


@pytest.mark.parametrize("read", [in_file, in_frame, in_messages])
@pytest.mark.parametrize("one_tag", [False, True])
@pytest.mark.parametrize("unit", CELLS)
def test_each_cell_has_one_reading(read, one_tag, unit, tmp_path):
    cells = ["1", *CELLS[unit], "2"]
    rows = pl.DataFrame({"time": range(1_772_348_400, 1_772_348_400 + len(cells)), "a": "1 kg", "b": cells})
    roles = {"tag": "tag", "value": "value"} if one_tag else {}
    schema = schema_of(("a", "b"), file_format={"missing": "-200"}, **roles)
    schema = schema.model_copy(update={"units": {"a": "g"} | ({"b": unit} if unit else {})})
    if one_tag:
        rows = rows.unpivot(index="time", variable_name="tag").sort("time", "tag")
    values = read(rows, schema, tmp_path).values.reshape(-1, 2)
    np.testing.assert_allclose(values[1:-1, 1], np.array(list(CELLS[unit].values()), float))
    assert (values[:, 0] == 1000).all()


def test_the_model_remembers_each_sensors_unit(tmp_path):
    read = history(write(tmp_path, "power,temp,n\n800 W,41 °C,1\n1.2 kW,42 °C,5\n790 W,Bad,2\n"))
    schema = Schema.model_validate_json(read.schema.model_dump_json())
    assert (schema.units, read.rows.values[1, 0]) == ({"power": "W", "temp": "°C"}, 1200)
    assert later(schema, write(tmp_path, "power,temp,n\n2.4 kW,40 °C,1\n")).values.tolist() == [[2400, 40, 1]]


def test_each_tag_has_a_unit_of_its_own(tmp_path):
    path = write(
        tmp_path, "time,tag,value\n1,a,800 W\n1,b,2 bar\n2,a,790 W\n2,b,3 bar\n3,a,1 kW\n3,b,500 mbar\n"
    )
    assert history(path, tag="tag", value="value").rows.values[-2:, 0].tolist() == [1000, 0.5]
