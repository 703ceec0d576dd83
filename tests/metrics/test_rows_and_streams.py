from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from stream_detector.engine.status import STATUS_NAMES
from stream_detector.model.model import Model
from tests.support.engine import ROUGH_COLUMNS, rough_batch
from tests.support.metrics import AWKWARD_NAMES, FIRST, SECOND, Bench
from tests.support.models import CENTRE, make_batch, make_model, normal_rows


@pytest.fixture(scope="module")
def model():
    return make_model(policy={"budget": 0.001})


def one_row_each(names, second=0, seed=0):
    return make_batch(normal_rows(len(names), seed=seed), np.full(len(names), second), names)


def test_every_row_is_counted_under_its_status(model):
    bench, values = Bench(model), normal_rows(10)
    values[7, 0], values[8], values[9] = np.nan, np.nan, values[6]
    results = bench.feed(make_batch(values, [0, 1, 2, 3, 4, 5, 3, 6, 7, 8], ["a"] * 9 + [None]))
    counted = {status: count for status, count in bench.read("rows_total", "status").items() if count}
    assert counted == Counter(STATUS_NAMES[status] for status in results.status)
    assert counted.keys() == {"warming", "scored", "late", "bridged", "no_values", "no_stream"}
    assert bench.read("sensor_missing_values_total", "sensor") == {"s0": 2, "s1": 1, "s2": 1, "s3": 1}


def test_histograms_agree_with_the_results_and_leave_out_what_does_not_exist(model):
    bench, values = Bench(model), normal_rows(500)
    values[400:, 1] += np.linspace(0, 300, 100)
    results = bench.feed(make_batch(values))
    ratio = results.score / np.float32(model.manifest.policy.threshold)
    for name, found in (
        ("score_ratio", ratio),
        ("lstm_error", results.lstm_error),
        ("pca_error", results.pca_error),
    ):
        buckets = bench.read(f"{name}_bucket", "le")
        assert buckets == {bound: np.count_nonzero(found <= np.float32(bound)) for bound in buckets}
        assert bench.read(f"{name}_sum") == pytest.approx(np.nansum(found, dtype=float))
    assert bench.read("lstm_error_count") == 496
    assert 500 - bench.read("score_ratio_bucket", "le")["1.0"] == results.above.sum() > 0
    assert bench.read("alert_budget_total") == pytest.approx(0.5)


def test_drift_counts_each_side_of_the_training_range(model):
    bench, values = Bench(model), np.tile([CENTRE, CENTRE + 5, CENTRE - 5, CENTRE + 4], (10, 1))
    bench.feed(make_batch(values))
    found = {
        key for key, count in bench.read("sensor_samples_total", "sensor", "range").items() if count == 10
    }
    assert found == {("s0", "within"), ("s1", "above"), ("s2", "below"), ("s3", "within")}


def test_a_stopped_machine_is_not_drift():
    bench = Bench(make_model(where="s0>10"))
    bench.feed(make_batch(np.zeros((10, 4))))
    assert not any(bench.read("sensor_samples_total", "sensor", "range").values())
    assert bench.read("streams", "state")["skipped"] == 1
    assert bench.read("stream_score", "stream") == {}


def test_drift_is_judged_on_assembled_rows_when_readings_come_one_tag_at_a_time(model):
    bench, values = Bench(model), normal_rows(10).clip(47, 53) + np.array([0, 0, 9, 0])
    bench.feed(make_batch(values.reshape(-1, 1), np.repeat(np.arange(10), 4), tag=np.tile(np.arange(4), 10)))
    found = {key for key, count in bench.read("sensor_samples_total", "sensor", "range").items() if count}
    assert found == {("s0", "within"), ("s1", "within"), ("s2", "above"), ("s3", "within")}


def test_drift_samples_reach_streams_that_always_sit_at_the_same_place_in_a_batch(model):
    bench, names = Bench(model), [f"m{i}" for i in range(128)]
    for second in range(40):
        batch = one_row_each(names, second, second)
        batch.values[1::2, 0] += 20
        bench.now += 1
        bench.feed(batch)
    samples = bench.read("sensor_samples_total", "sensor", "range")
    assert min(samples["s0", "above"], samples["s0", "within"]) >= 64


def test_streams_are_counted_by_state(model):
    bench, failing = Bench(model), normal_rows(220)
    failing[200:, 0] += 25
    bench.feed(make_batch(failing, streams="failing"))
    bench.feed(make_batch(normal_rows(5), streams="sound"), SECOND)
    bench.feed(make_batch(normal_rows(4), streams="one row short"))
    expected = {"alerting": 1, "normal": 1, "warming": 1, "skipped": 0}
    assert bench.read("streams", "state") == expected


def test_the_highest_latest_scores_are_listed_up_to_the_cap(model):
    bench, latest = Bench(model, metrics_streams=7), {}
    for second in range(3):
        for partition in (FIRST, SECOND):
            names = [f"m{partition.partition}-{i}" for i in range(40)]
            results = bench.feed(one_row_each(names, second, 2 * second + partition.partition), partition)
            latest |= zip(names, results.score.tolist(), strict=True)
    bench.feed(one_row_each(names, 0), SECOND)  # late rows
    assert list(bench.read("stream_score", "stream").items()) == Counter(latest).most_common(7)


def test_a_cap_of_zero_names_no_stream(model):
    bench, values = Bench(model, metrics_streams=0), normal_rows(220)
    values[200:, 0] += 25
    bench.feed(make_batch(values, streams="private"))
    assert "private" not in bench.text()
    assert bench.read("unlisted_alerts", "kind")["anomaly"] == 1


@pytest.mark.parametrize("size", [1, 7, 300])
def test_evicted_streams_leave_and_pass_no_score_to_the_next_in_their_slot(model, size):
    bench, names = Bench(model, max_streams=32), [f"once-{i}" for i in range(300)]
    batch, scores = one_row_each(names), []
    batch.values[::3] = np.nan
    for start in range(0, 300, size):
        scores += bench.feed(batch[start : start + size]).score.tolist()
    held = bench.engines[FIRST].streams.slots
    expected = {name: score for name, score in zip(names, scores, strict=True) if name in held and score >= 0}
    assert bench.read("stream_score", "stream") == expected
    assert sum(bench.read("streams", "state").values()) == len(held)
    assert bench.read("evicted_streams_total") == 300 - len(held)


def test_a_revoked_partition_takes_its_series_along(model):
    bench = Bench(model)
    for partition, name in (FIRST, "gone"), (SECOND, "kept"):
        bench.feed(one_row_each([name]), partition)
        bench.metrics.lag(partition, 5)
    bench.metrics.forget(FIRST)
    assert bench.read("stream_score", "stream").keys() == {"kept"}
    assert bench.read("consumer_lag_messages", "partition") == {"1": 5}


def test_a_new_model_replaces_the_old_ones_series(model):
    bench, other = Bench(model), make_model(["x", "y"])
    other = Model(other.manifest.model_copy(update={"training": {"history_end": 1.7e9}}), other.arrays)
    bench.feed(one_row_each(["old"]))
    bench.swap(other)
    assert bench.read("stream_score", "stream") == {}
    assert bench.read("streams", "state")["warming"] == 0
    bench.feed(replace(one_row_each(["new"]), values=normal_rows(1, 2)))
    assert bench.read("stream_score", "stream").keys() == {"new"}
    assert bench.read("model_info", "model") == {other.id: 1}
    assert bench.read("model_history_end_timestamp_seconds") == 1.7e9
    assert bench.read("sensor_missing_values_total", "sensor").keys() == {"x", "y"}


def test_names_stay_text_in_labels():
    bench = Bench(make_model(AWKWARD_NAMES[:4]))
    bench.feed(one_row_each([*AWKWARD_NAMES, "half \ud800"]))
    assert bench.read("stream_score", "stream").keys() == {*AWKWARD_NAMES, "half \\ud800"}
    assert list(bench.read("sensor_missing_values_total", "sensor")) == AWKWARD_NAMES[:4]


def test_a_stream_in_two_partitions_is_one_series(model):
    bench = Bench(model)
    scores = [bench.feed(one_row_each(["split"], seed=p.partition), p).score[0] for p in (FIRST, SECOND)]
    assert bench.read("stream_score", "stream") == {"split": max(scores)}


def test_a_batch_adds_its_latency_once_for_each_message(model):
    bench = Bench(model)
    bench.metrics.latency(0.01, 30)
    bench.metrics.latency(-4.0, 2)
    buckets = bench.read("latency_seconds_bucket", "le")
    assert (buckets["0.005"], buckets["0.01"], buckets["+Inf"]) == (2, 32, 32)
    assert bench.read("latency_seconds_sum") == pytest.approx(0.3)


@pytest.mark.parametrize("size", [7, 60])
def test_alerting_streams_are_those_with_an_open_episode_through_evictions(size):
    bench, batch = Bench(make_model(**ROUGH_COLUMNS), max_streams=20), rough_batch(0, streams=21, n=1500)
    counts = set()
    for start in range(0, len(batch), size):
        bench.feed(batch[start : start + size])
        alerting = [one for one in bench.engines[FIRST].open_episodes() if one.kind == "anomaly"]
        assert bench.read("streams", "state")["alerting"] == len(alerting)
        counts.add(len(alerting))
    assert len(counts) > 2
