import numpy as np

from tests.support.engine import run
from tests.support.models import make_batch, make_model, normal_rows

SCORES = ["time", "score", "lstm_error", "status"]


def readings(rows):
    times, tags, values = zip(*rows, strict=True)
    return make_batch(np.array(values)[:, None], times, tag=tags)


def tag_model():
    return make_model(interval=10, tag="tag", value="value")


def completed(scores):
    return scores.filter(scores["score"].is_not_null())[SCORES]


def test_tags_score_as_the_rows_they_came_from():
    values = normal_rows(300)
    values[200:, 1] += 25
    wide = run(make_model(interval=10), make_batch(values[:-1], np.arange(299) * 10))
    long = run(
        tag_model(), readings([(10 * i + 3 - s, s, values[i, s]) for i in range(300) for s in range(4)])
    )
    assert completed(long[0]).equals(wide[0][SCORES])
    assert (
        [(a.time, a.score, a.sensors) for a in long[1]]
        == [(a.time, a.score, a.sensors) for a in wide[1]]
        != []
    )


def test_faster_rows_are_averaged_onto_the_interval():
    values = np.round(normal_rows(81 * 4), 0)
    fast = run(make_model(interval=4, resample="4s"), make_batch(values))[0]
    slow = run(
        make_model(interval=4), make_batch(values.reshape(-1, 4, 4).mean(axis=1)[:-1], np.arange(80) * 4)
    )[0]
    assert completed(fast).equals(slow[SCORES])
    assert fast["status"][:5].to_list() == ["merged"] * 4 + ["warming"]


def test_a_reading_is_carried_forward_only_up_to_its_age():
    values = normal_rows(12)
    rows = [(10 * i, s, values[i, s]) for i in range(12) for s in range(4) if s or i <= 5]
    assert (
        completed(run(tag_model(), readings(rows))[0])["status"][5:].to_list()
        == ["scored"] * 4 + ["bridged"] * 2
    )


def test_late_repeated_and_foreign_readings_are_named():
    rows = [
        (10, 0, 50),
        (10, 0, 50),
        (10, 1, 50),
        (11, -1, 7),
        *[(5, s % 4, 50 + s) for s in range(9)],
        (20, 0, 50),  # it waits, since readings have come out of order
    ]
    seen = run(tag_model(), readings(rows))[0]["status"].to_list()
    assert seen == ["merged", "duplicate", "merged", "other_tag", *["late"] * 9, "held"]


def test_a_reading_from_the_far_future_costs_at_most_a_lookback_of_rows():
    values = normal_rows(40)
    rows = [(10 * i, s, values[i, s]) for i in range(40) for s in range(4)]
    rows.insert(80, (2e9, 0, 50.0))
    assert len(completed(run(tag_model(), readings(rows))[0])) >= 39 - 5
