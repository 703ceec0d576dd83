import msgspec
import pytest

from stream_detector.alerts.episodes import Episodes
from stream_detector.alerts.notes import Note
from stream_detector.alerts.notify.messages import notification
from stream_detector.alerts.notify.schedule import Schedule
from stream_detector.settings.alerts import Notifying
from tests.support.alerts import HOSTILE, add, escalated, firing, resolved, silent

START = 1_772_323_200
DAY = 86_400


class Bench:
    """A schedule with a clock that the test moves, and a receiver that takes what `accepts` does."""

    def __init__(self, **options):
        self.now, self.episodes, self.messages, self.accepts = START, Episodes(), [], lambda _: True
        self.schedule = Schedule(Notifying(to="unused", **options), self.episodes, {}, START)

    def publish(self, *alerts, ago=0):
        for alert in alerts:
            if episode := add(self.episodes, alert, self.now - ago):
                self.schedule.add(episode, self.now)

    def titles_after(self, seconds):
        known = len(self.messages)
        for _ in range(seconds):
            self.now += 1
            message, muted = self.schedule.plan(self.now)
            self.schedule.mark_told(muted)
            if message and self.accepts(text := notification(message, "http://console", self.now)):
                self.messages.append(text)
                self.schedule.sent(message, self.now)
                self.schedule.mark_told(message)
            elif message:
                self.schedule.failed(message)
        return [message.title for message in self.messages[known:]]


@pytest.fixture
def bench():
    return Bench()


def test_firing_escalation_and_resolution_are_told_once_each(bench):
    for alert in (firing("a", START), escalated("a", START), resolved("a", START + 600)):
        for _ in range(2):
            bench.publish(alert)
            bench.titles_after(5)
    states = ("Warning", "Now critical", "Resolved")
    assert [message.title for message in bench.messages] == [f"{s}: pump-a, early warning" for s in states]
    assert bench.messages[1].body.splitlines() == [
        "Time left: about 25 min (9 min to 55 min)",
        "Likely cause: worn bearing (91%)",
        "vibration 4.8 (expected 2.1)",
        "Since 2026-03-01 00:00 UTC",
        "http://console/episodes/a",
    ]


def test_a_machine_that_stops_while_alerting_is_not_called_resolved(bench):
    bench.publish(firing("a", START))
    bench.titles_after(5)
    bench.publish(resolved("a", START + 600, reason="skipped"))
    assert bench.titles_after(5) == ["Ended, recovery not seen: pump-a, early warning"]


def test_below_the_least_severity_nothing_is_told_until_it_escalates():
    bench = Bench(min_severity="critical", resolved=False)
    bench.publish(firing("a", START), firing("b", START))
    assert bench.titles_after(5) == []
    bench.publish(escalated("a", START), resolved("b", START))
    assert bench.titles_after(5) == ["Critical: pump-a, early warning"]
    bench.publish(resolved("a", START))
    assert bench.titles_after(5) == []


@pytest.mark.parametrize("seconds", [1, 100])
def test_a_storm_is_a_handful_of_messages_and_buries_nothing(bench, seconds):
    for second in range(seconds):
        bench.publish(*(silent(f"{second}-{n}", START) for n in range(5000 // seconds)))
        bench.publish(*[escalated("a", START)] * (second == seconds // 2))
        bench.titles_after(1)
    bench.titles_after(120)
    titles = [message.title for message in bench.messages]
    titles.remove("Critical: pump-a, early warning")
    assert len(titles) <= 3
    assert sum(int(title.split()[1].replace(",", "")) for title in titles) == 5000


def test_a_backlog_wakes_nobody_but_what_is_still_open_is_told(bench):
    long_ago = START - 30 * DAY
    bench.publish(firing("on-topic", long_ago), resolved("on-topic", long_ago), ago=30 * DAY)
    bench.publish(firing("replayed", long_ago), firing("open", long_ago))
    assert bench.titles_after(5) == []
    bench.publish(resolved("replayed", long_ago + 600))
    assert bench.titles_after(30) == ["Warning: pump-open, early warning"]


def test_what_came_and_went_while_a_receiver_was_down_is_told_even_if_the_machines_clock_is_wrong(bench):
    bench.accepts = lambda _: False
    bench.publish(firing("a", START - DAY))
    bench.titles_after(60)
    bench.publish(resolved("a", START - DAY + 60))
    bench.now += DAY
    bench.accepts = lambda _: True
    assert bench.titles_after(5) == ["Warning, already over: pump-a, early warning"]


def test_a_message_that_is_refused_holds_up_no_other(bench):
    bench.accepts = lambda message: "pump-a" not in message.title
    bench.publish(escalated("a", START), firing("b", START))
    assert bench.titles_after(5) == ["Warning: pump-b, early warning"]


def test_after_a_snooze_only_what_is_still_open_is_told(bench):
    snooze = Note(action="snooze", author="day shift", stream="pump-a", until=START + 30)
    bench.episodes.add_note(snooze)
    bench.episodes.add_note(msgspec.structs.replace(snooze, id="other", stream="pump-b"))
    bench.publish(firing("a", START), firing("b", START), resolved("b", START), firing("c", START))
    assert bench.titles_after(20) == ["Warning: pump-c, early warning"]
    assert bench.titles_after(20) == ["Warning: pump-a, early warning"]


def test_an_unknown_kind_is_told_and_a_name_calls_nobody_and_adds_no_line(bench):
    bench.publish(
        firing("a", START, kind="unfamiliar", stream=f"{HOSTILE}\nBcc: x@example.com", detail="New load.")
    )
    [title] = bench.titles_after(5)
    assert title.isprintable()
    assert title.endswith('x@example.com", unfamiliar')
    assert "@everyone" not in title
    assert "New load." in bench.messages[0].body
