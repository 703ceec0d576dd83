import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_detector import Detector, UserError
from tests.support.engine import run
from tests.support.models import make_batch, make_model, normal_rows


def table():
    values = normal_rows(300)
    values[250:, 1] += 25
    frame = pd.DataFrame(values, columns=["s0", "s1", "s2", "s3"], index=np.arange(300) + 1000)
    return values, frame.assign(time=pd.date_range("2026-03-01", periods=300, freq="s", tz="UTC"))


def test_frames_of_either_library_score_as_the_engine_does(tmp_path):
    model, (values, frame) = make_model(), table()
    model.save(tmp_path / "m")
    wanted, alerts = run(model, make_batch(values, streams="default"))
    with_pandas, with_polars = (
        Detector.load(tmp_path / "m").process(f) for f in (frame, pl.from_pandas(frame))
    )
    assert with_polars.scores.equals(wanted)
    assert with_pandas.scores.index.equals(frame.index)
    assert pl.from_pandas(with_pandas.scores).equals(wanted)
    assert [alert.id for alert in with_pandas.alerts] == [alert.id for alert in alerts] != []


def test_rows_one_at_a_time_give_the_same_alerts():
    model, (_, frame) = make_model(), table()
    detector = Detector(model)
    alerts = [alert for row in range(300) for alert in detector.process(frame[row : row + 1]).alerts]
    assert alerts == Detector(model).process(frame).alerts
    assert [alert.reason for alert in detector.reset("default")] == ["reset"]


def test_the_same_record_in_two_calls_gives_two_ids():
    detector, record = Detector(make_model(records=True, time_kind="none")), table()[1][-1:]
    assert detector.process(record).alerts[0].id != detector.process(record).alerts[0].id


def test_an_empty_frame_gives_no_rows():
    scores, alerts = Detector(make_model()).process(table()[1][:0])
    assert (len(scores), alerts) == (0, [])


def test_a_stream_with_a_number_for_its_id_is_reset_by_that_number():
    detector = Detector(make_model(stream="unit"))
    detector.process(table()[1].assign(unit=7))
    assert [alert.stream for alert in detector.reset(7)] == ["7"]


def test_a_path_in_place_of_a_model_names_the_fix():
    with pytest.raises(UserError, match=r"Detector\.load"):
        Detector("plant.model")
