import json
import time
from itertools import permutations

from stream_detector.alerts import episodes as module
from stream_detector.alerts import wording
from stream_detector.alerts.notes import snooze_end
from stream_detector.alerts.received import decode_alert
from tests.support.alerts import add, episodes_of, escalated, firing, resolved


def test_repeats_and_the_order_of_partitions_change_nothing():
    for order in permutations([firing("a", 1000), escalated("a", 1010), resolved("a", 1020)]):
        episodes = episodes_of(*order, *order)
        [episode] = episodes.all()
        assert (len(episode.firings), episode.critical, episode.end.reason) == (2, True, "recovered")
        assert episodes.open(time.time()) == []


def test_a_verdict_outlasts_a_later_seen_but_seen_does_not_outlast_an_escalation():
    episodes = episodes_of(firing("a"), firing("b"))
    a, b = episodes.all()
    for episode, action in ((a, "false"), (a, "real"), (a, "seen"), (b, "seen")):
        episodes.add_note(episode.note(action, "day shift"))
    assert [episodes.answer(each).action for each in (a, b)] == ["real", "seen"]
    add(episodes, escalated("b"), time.time() + 1)
    assert episodes.answer(b) is None


def test_a_snooze_runs_out_or_is_ended_and_the_episode_stays_open():
    episodes, now = episodes_of(firing("a")), time.time()
    [episode] = episodes.all()
    episodes.add_note(episode.note("snooze", "day shift", until=snooze_end("1h")))
    assert [bool(episodes.snooze("pump-a", now + later)) for later in (3500, 3700)] == [True, False]
    assert episodes.open(now) == [episode]
    episodes.add_note(episode.note("snooze", "day shift", until=snooze_end("off")))
    assert episodes.snoozes(now) == []


def test_a_record_is_open_until_it_is_answered_or_a_day_has_passed():
    episodes, now = episodes_of(firing("a", record=True), firing("b", stream=None)), time.time()
    a, b = episodes.all()
    episodes.add_note(a.note("seen", "day shift"))
    assert (episodes.open(now), episodes.open(now + 90_000)) == ([b], [])


def test_only_ended_episodes_are_forgotten_at_the_limit(monkeypatch):
    monkeypatch.setattr(module, "MAX_ENDED", 2)
    ended = [alert for name in "bcd" for alert in (firing(name), resolved(name))]
    assert list(episodes_of(firing("a"), *ended).by_id) == ["a", "c", "d"]


def test_time_left_runs_down_with_the_clock_but_a_counters_steps_do_not():
    def left(alert, waited):
        return wording.time_left(decode_alert(json.dumps(alert)), waited)

    assert left(escalated("a"), 300) == "about 20 min (4 min to 50 min)"
    assert left(escalated("a"), 2000) == "overdue"
    assert left(firing("a", time=100, expected_by=130), 2000) == "up to 30 steps"
    assert left(firing("a"), 0) == ""
