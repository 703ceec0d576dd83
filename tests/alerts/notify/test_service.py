from contextlib import ExitStack

import pytest

from stream_detector.alerts.notify.messages import Notification
from stream_detector.alerts.notify.receivers import Receiver
from tests.support.alerts import (
    HOSTILE,
    Mailbox,
    Webhook,
    escalated,
    firing,
    publish,
    resolved,
    service,
    silent,
)
from tests.support.brokers import read, unique, wait_for


@pytest.fixture
def receivers():
    with ExitStack() as stack:
        yield [stack.enter_context(kind()) for kind in (Webhook, Mailbox)]


def test_every_episode_is_told_through_kills_a_failing_receiver_and_a_storm(broker, receivers, tmp_path):
    (hook, mail), topic, log = receivers, unique("alerts"), tmp_path / "log"
    broker.create_topic(topic, 3)
    command = (
        "notify",
        "--brokers",
        broker.brokers,
        "--alert-topic",
        topic,
        "--to",
        hook.url,
        "--to",
        mail.url,
    )

    def recorded(count):
        wait_for(lambda: len(read(broker, f"{topic}.notified")) >= count, why=log.read_text)

    hook.status = 503
    publish(broker, topic, [firing("a"), firing("b", stream=HOSTILE)])
    with service(log, *command) as process:
        recorded(2)
        wait_for(lambda: "it answered 503" in log.read_text(), why=log.read_text)
        assert (len(mail.messages), hook.messages) == (2, [])
        metrics = process.metrics()
        assert 'notify_messages_total{receiver="2 (E-Mail)"} 2.0' in metrics
    publish(broker, topic, [escalated("a"), resolved("b", stream=HOSTILE), *map(silent, range(5000))])
    with service(log, *command):  # killed before it has sent anything
        pass
    with service(log, *command) as process:
        refused = hook.refused
        wait_for(lambda: hook.refused > refused)
        hook.status = 200
        wait_for(lambda: len(hook.messages) >= 3 and len(mail.messages) >= 5, why=log.read_text)
        process.terminate()
        assert process.wait(60) == 0

    shown, storm = HOSTILE.replace("@", "\N{FULLWIDTH COMMERCIAL AT}"), "Warning: 5,000 machines, silent"
    assert sorted(hook.titles) == [
        "Critical: pump-a, early warning",
        f"Warning, already over: {shown}, early warning",
        storm,
    ]
    assert mail.titles[2:] == [
        "Now critical: pump-a, early warning",
        storm,
        f"Resolved: {shown}, early warning",
    ]
    kept = b"".join(message.key() for message in read(broker, f"{topic}.notified")).decode()
    assert hook.SECRET not in log.read_text() + metrics + kept


def test_markup_in_a_name_stays_text_in_mail(receivers):
    mail = receivers[1]
    Receiver(1, f"{mail.url}&format=html").send(Notification("Title", HOSTILE, "info"))
    html = mail.messages[0].get_body(("html",)).get_content()
    assert "&lt;img" in html
    assert "<img" not in html


def test_a_trial_message_says_which_receiver_failed_and_shows_no_secret(cli, receivers):
    hook, mail = receivers
    hook.status = 403
    done = cli("notify", "--test", env={"STREAM_DETECTOR_TO": f"{hook.url} {mail.url}"}, ok=False)
    assert done.stdout == "Receiver 2 (E-Mail) took the trial message.\n"
    assert (
        done.stderr
        == "Error: Receiver 1 (JSON) did not take the trial message: it answered 403. Check --to.\n"
    )
    assert mail.titles == ["Trial message from stream-detector"]
    done = cli("notify", "--test", "--to", f"nonsense://{hook.SECRET}", ok=False)
    assert done.stderr.startswith("Error: --to: receiver 1 is not a URL")
    assert hook.SECRET not in done.stderr
