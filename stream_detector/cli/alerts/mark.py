"""`stream-detector mark`"""

from typing import Annotated

import typer

from stream_detector.errors import UserError, quoted
from stream_detector.settings.alerts import AlertTopic, Mark, Marking, Signing, login_name
from stream_detector.settings.kafka import Connection


def mark(
    episode: Annotated[str, typer.Argument(help="The episode's id, as `watch` shows it.")],
    answer: Annotated[Mark, typer.Argument(help="seen, real or false.")],
    connection: Connection,
    alerts: AlertTopic,
    marking: Marking,
    signing: Signing,
) -> None:
    """Say that an episode was seen, was real, or was a false alarm."""
    from stream_detector.alerts import wording
    from stream_detector.alerts.feed import read_episodes
    from stream_detector.alerts.notes import ensure_beside, notes_topic, write_note

    topic = alerts.alert_topic
    if marking.cause and answer != "real":
        raise UserError("--cause goes with real. Use --note for a remark.")
    found = read_episodes(connection, topic).by_id.get(episode)
    if not found:
        raise UserError(
            f"The topic {quoted(topic)} has no episode {quoted(episode)}. Check --alert-topic; `watch` shows the ids."
        )
    note = found.note(answer, signing.author or login_name(), marking.cause, marking.note)
    ensure_beside(connection, topic, notes_topic(topic))
    write_note(connection, topic, note)
    print(f"{wording.machine(found.stream)}, {wording.spaced(found.kind)}. {wording.action(note)}.")
