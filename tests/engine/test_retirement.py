from dataclasses import replace

import numpy as np
import pytest

from stream_detector.engine.engine import Engine
from stream_detector.engine.retirement import default_retire_after
from tests.support.engine import summary
from tests.support.models import make_batch, make_model, normal_rows

DAY = 86400


@pytest.fixture(scope="module")
def model():
    return make_model(interval=DAY)


def fleet(model, days, offset=0):
    """A row a day. "gone" fails and sends its last row on day 99; "here" goes on, by a clock `offset` days off."""
    values, engine = normal_rows(200), Engine(model)
    values[160::2, 1] += 25
    both = make_batch(values, (np.arange(200) // 2 + np.tile([0, offset], 100)) * DAY, ["gone", "here"] * 100)
    assert summary(engine.process(both).alerts) == [("anomaly", "firing", None)]
    engine.process(make_batch(normal_rows(days), (np.arange(100, 100 + days) + offset) * DAY, "here"))
    return Engine.restore(model, engine.snapshot())


def test_a_stream_is_overdue_after_thirty_days_of_the_others_and_is_retired_at_its_last_row(model):
    after = default_retire_after(model)
    assert fleet(model, 29).overdue(after) == []
    engine = fleet(model, 30)
    (alert,) = engine.retire(engine.overdue(after))
    assert (alert.stream, alert.reason, alert.time) == ("gone", "retired", "2026-06-08T00:00:00Z")
    assert (list(engine.stream_names), engine.retire(["gone"])) == (["here"], [])


def test_a_wrong_clock_retires_no_other_stream(model):
    after = default_retire_after(model)
    assert fleet(model, 5, offset=20_000).overdue(after) == []
    engine = fleet(model, 5)
    engine.process(make_batch(normal_rows(1), [20_000 * DAY], "here"))
    assert engine.overdue(after) == []


def test_streams_that_come_one_after_another_over_the_same_days_are_not_overdue(model):
    engine = Engine(model)
    engine.process(make_batch(normal_rows(300), np.arange(300) % 100 * DAY, np.repeat(list("abc"), 100)))
    assert engine.overdue(default_retire_after(model)) == []


def test_a_key_settles_by_its_messages_and_not_by_their_rows(model):
    engine, batch = Engine(model), make_batch(normal_rows(9), streams=["once"] * 6 + ["often"] * 3)
    engine.process(replace(batch, position=np.array([0] * 6 + [1, 2, 3])))
    assert engine.established(engine.slots_of(["once", "often", "unknown"])).tolist() == [False, True, False]
