from dataclasses import replace

import numpy as np
import pytest

from stream_detector.model.file.schema import Schema
from stream_detector.settings.columns import Columns
from stream_detector_training.evaluation.seen import fingerprints, recognise, remember
from tests.support.models import make_batch, normal_rows

N = 60_000
ROW = np.arange(N)
FLEET = make_batch(normal_rows(N), times=ROW // 50, streams=[f"m{row % 50}" for row in ROW])


def recognised(trained, given, records=False):
    arrays = remember(Schema(sensors=("a",), columns=Columns(records=records)), trained)
    return recognise(arrays, fingerprints(given), given.stream)


@pytest.mark.parametrize(
    "trained", [ROW < 41_234, ROW >= 777, ROW % 50 % 3 == 0, (ROW > 9_000) & (ROW < 50_000), ROW < 300]
)
def test_history_split_by_time_or_stream_is_told_apart_exactly(trained):
    assert (recognised(FLEET[ROW[trained]], FLEET) == trained).all()


def test_short_excerpt_of_the_history_is_recognised_under_other_names():
    excerpt = replace(FLEET[30_000:30_200], names=[f"other-{i}" for i in range(50)])
    assert recognised(FLEET, excerpt).all()


def test_new_fleet_with_the_same_ids_and_times_is_not_taken_for_the_old():
    assert not recognised(FLEET, replace(FLEET, values=normal_rows(N, seed=1))).any()


def test_shuffled_records_are_told_apart_exactly():
    trained = np.random.default_rng(0).random(N) < 0.7
    assert (recognised(FLEET[ROW[trained]], FLEET[ROW[::-1]], records=True) == trained[::-1]).all()


def test_fingerprint_survives_single_precision_and_odd_values():
    rows = [[0.1, 0.0, np.nan, 1e308], [0.1, 0.0, 1.0, 1e308]]
    again = [[np.float32(0.1), -0.0, -np.nan, 1e308], [0.0, 0.1, 1.0, 1e308]]
    assert (fingerprints(make_batch(rows)) == fingerprints(make_batch(again))).tolist() == [True, False]


def test_what_the_model_keeps_does_not_grow_with_the_rows():
    assert sum(array.nbytes for array in remember(Schema(sensors=("a",)), FLEET).values()) < 40_000
