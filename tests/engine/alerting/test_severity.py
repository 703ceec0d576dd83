import numpy as np
import pytest

from stream_detector.engine.engine import Engine
from stream_detector.model.model import Model, Policy, TimeLeft
from tests.support.engine import ROUGH_COLUMNS, rough_batch, run
from tests.support.models import make_batch, make_model, normal_rows, with_critical

SOON = TimeLeft(low=1, typical=2, high=3)


def escalating(times=6, **options):
    model = with_critical(make_model(**options), times)
    policy = model.manifest.policy
    levels = policy.levels[0], policy.levels[1].model_copy(update={"event_in": SOON})
    manifest = model.manifest.model_copy(update={"policy": policy.model_copy(update={"levels": levels})})
    return Model(manifest, model.arrays)


def stepped(*steps):
    values = normal_rows(600)
    for start, stop, sensor, size in steps:
        values[start:stop, sensor] += size
    return make_batch(values)


WORSENING = stepped((100, 400, 1, 12), (200, 250, 2, 2000), (300, 350, 2, 2000))


def said(alerts):
    return [(alert.state, alert.severity, alert.escalated) for alert in alerts]


def test_an_episode_escalates_once_with_fresh_sensors_and_a_new_id():
    alerts = run(escalating(20, horizon=30), WORSENING)[1]
    assert said(alerts) == [
        ("firing", "warning", None),
        ("firing", "critical", True),
        ("resolved", None, None),
    ]
    assert [alert.sensors[0].name for alert in alerts[:2]] == ["s1", "s2"]
    assert [alert.event_in for alert in alerts] == [None, SOON, None]
    assert (len({alert.episode for alert in alerts}), len({alert.id for alert in alerts})) == (1, 3)


def test_a_sudden_fault_is_critical_from_its_only_firing_alert():
    alerts = run(escalating(), stepped((100, 600, 1, 2000)))[1]
    assert said(alerts) == [("firing", "critical", None)]


@pytest.mark.parametrize("cut", [150, 201, 220])
def test_a_restored_engine_neither_loses_nor_repeats_an_escalation(cut):
    model = escalating(20)
    engine = Engine(model)
    before = engine.process(WORSENING[:cut]).alerts
    after = Engine.restore(model, engine.snapshot()).process(WORSENING[cut:]).alerts
    assert before + after == run(model, WORSENING)[1]


@pytest.mark.parametrize("published", [False, True])
def test_an_episode_escalates_again_only_if_its_critical_alert_was_never_published(published):
    engine = Engine(escalating(20))
    episode = engine.process(WORSENING[:280]).alerts[-1].episode
    engine.set_critical("a", episode, published)
    assert sum(bool(alert.escalated) for alert in engine.process(WORSENING[280:]).alerts) == (not published)


@pytest.mark.parametrize("seed", range(2))
def test_escalations_do_not_depend_on_batching(seed):
    model, batch = escalating(1.5, **ROUGH_COLUMNS), rough_batch(seed)
    whole = run(model, batch)[1]
    assert any(alert.severity == "critical" for alert in whole)
    assert run(model, batch, 7)[1] == whole


def test_a_record_is_critical_by_its_own_score():
    values = normal_rows(3) + np.array([[0], [2000], [0]]) * [1, 0, 0, 0]
    assert said(run(escalating(records=True), make_batch(values))[1]) == [("firing", "critical", None)]


def test_levels_out_of_order_are_refused():
    levels = [{"threshold": 2, "release": 1}, {"severity": "critical", "threshold": 1, "release": 1}]
    with pytest.raises(ValueError, match="not in order"):
        Policy(levels=levels, debounce=1, clear=1, cooldown=0)
