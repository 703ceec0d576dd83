"""`stream-detector snooze`"""

from stream_detector.settings.alerts import AlertTopic, Signing, Snoozing, login_name
from stream_detector.settings.kafka import Connection


def snooze(connection: Connection, alerts: AlertTopic, snoozing: Snoozing, signing: Signing) -> None:
    """Send no notifications about a machine for a while. It is still watched."""
    from stream_detector.alerts import wording
    from stream_detector.alerts.notes import Note, ensure_beside, notes_topic, snooze_end, write_note

    topic, until = alerts.alert_topic, snooze_end(snoozing.length)
    ensure_beside(connection, topic, notes_topic(topic))
    for stream in snoozing.stream:
        note = Note(action="snooze", author=signing.author or login_name(), stream=stream, until=until)
        write_note(connection, topic, note)
        print(f"{wording.machine(stream)}: {wording.action(note)}.")
