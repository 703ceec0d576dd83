"""What retraining takes from the alert topic and its notes."""

import msgspec

from stream_detector.alerts.episodes import Episodes
from stream_detector.retraining.verdicts import marks_of, repairs_of
from stream_detector_training.retraining.marks import Mark, Repair
from tests.support.alerts import add, episodes_of, escalated, firing, resolved, silent

S = 1_000_000


def noted(episodes, episode, action, at=None, **more):
    note = episodes.by_id[episode].note(action, "someone", **more)
    episodes.add_note(msgspec.structs.replace(note, at=at) if at else note)
    return note


def test_the_last_verdict_counts_and_seen_is_none():
    episodes = episodes_of(firing(1, 100), resolved(1, 200), firing(2, 300), silent(3, 400))
    for episode, action in (("1", "false"), ("2", "seen")):
        noted(episodes, episode, action)
    noted(episodes, "1", "real", cause="seal")
    assert marks_of(episodes) == [
        Mark("pump-1", 100 * S, 200 * S, "real", "seal"),
        Mark("pump-2", 300 * S, None, open=True),
    ]


def test_a_verdict_outlives_its_alerts():
    later = Episodes()
    later.add_note(noted(episodes_of(firing(1, 100), resolved(1, 200)), "1", "false"))
    assert marks_of(later) == [Mark("pump-1", 100 * S, 200 * S, "false")]


def test_false_does_not_cover_what_turned_critical_afterwards():
    episodes = episodes_of(firing(1, 100), published=100)
    noted(episodes, "1", "false", at=150)
    add(episodes, escalated(1, 500), published=500)
    assert marks_of(episodes) == [
        Mark("pump-1", 100 * S, 500 * S, "false"),
        Mark("pump-1", 500 * S, None, open=True),
    ]


def test_a_change_of_model_is_not_the_time_of_an_event():
    episodes = episodes_of(firing(1, 100), resolved(1, 200, reason="model_changed"))
    noted(episodes, "1", "real")
    assert [mark.end for mark in marks_of(episodes) if mark.verdict] == [None]


def test_a_real_sensor_fault_is_neither_an_event_nor_normal():
    episodes = episodes_of(firing(1, 100, kind="sensor_fault"))
    noted(episodes, "1", "real")
    assert marks_of(episodes) == [Mark("pump-1", 100 * S, None, open=True)]


def test_a_reset_is_a_repair():
    episodes = episodes_of(firing(1, 100), resolved(1, 200, reason="reset"))
    assert repairs_of(episodes, dated=True) == [Repair("pump-1", 200 * S)]
