import numpy as np
import pytest

from stream_detector.model.score.risk import RiskSpec, chance
from stream_detector_training.measures.timeline import Timeline
from stream_detector_training.validate.backstop import fit_backstop, held_in_serving

ROWS = 20_000


def timeline(count, length=ROWS):
    return Timeline.of(np.arange(count) // length, np.arange(count), np.zeros(count, bool), 10)


def knocked(count):
    """Healthy distances, which reach 3 for ten rows in every five hundred."""
    calm = np.random.default_rng(0).uniform(0.2, 0.5, count)
    return np.where(np.arange(count) % 500 >= 490, 3, calm).astype(np.float32)


def fitted(length=ROWS):
    odds = np.random.default_rng(1).normal(-6, 1, ROWS)
    return fit_backstop(timeline(ROWS, length), np.ones(ROWS, bool), odds, knocked(ROWS)), odds.max()


def is_high(distance):
    """Whether the backstop alone puts each row above all normal ones."""
    backstop, highest = fitted()
    held = held_in_serving(backstop, distance, timeline(len(distance)))
    score = chance(RiskSpec(trees=0, backstop=backstop, soft=4), np.full(len(held), -20.0), held)
    return score > 0.9 / (1 + np.exp(-highest))


def test_strays_like_those_of_the_history_are_no_risk():
    assert not is_high(knocked(3000)).any()


@pytest.mark.parametrize("noise", [0, 0.8])
def test_a_fault_that_is_no_larger_but_lasts_is_one_stretch_of_high_risk_that_ends_with_it(noise):
    distance = knocked(3000)
    distance[1000:2000] = 3 + np.random.default_rng(2).uniform(-noise, noise, 1000)
    high = np.flatnonzero(is_high(distance))
    assert 1100 < high[0] < 1400
    assert high.tolist() == list(range(high[0], 2000))


def test_short_streams_do_not_show_how_long_a_stray_may_last():
    assert fitted(length=100)[0].lasting is None
