"""Shows how a topic's latest messages map to a model. It joins no group, and writes nothing to Kafka."""

import logging
import time
from collections.abc import Sequence

from confluent_kafka import Message

from stream_detector.errors import UserError, listed
from stream_detector.inputs.files.choices import as_flags
from stream_detector.kafka.client.tail import Tail
from stream_detector.kafka.tools.advice import advise
from stream_detector.kafka.tools.examine import examine
from stream_detector.model.model import Bundle
from stream_detector.settings.kafka import Connection
from stream_detector.settings.messages import MessageFormat

log = logging.getLogger(__name__)

WAIT_SECONDS = 30.0

_LAST = 2000  # messages of each partition
_MOST = 100_000


def check(
    model: Bundle, connection: Connection, topics: Sequence[str], message_format: MessageFormat
) -> None:
    """Raises `UserError` if some topic would give no useful warning."""
    unusable = []
    for topic in topics:
        messages = _latest(connection, topic)
        found = examine(model, message_format, messages)
        print(f"Topic {topic}")
        for heading, text in found.lines:
            print(f"  {heading:9} {text}", flush=True)
        if options := advise(model, message_format, messages, found):
            print(f"Use {as_flags(options)}")
        mixed = "stream_from" in options  # as things are, a stream is not one machine
        unusable += [] if found.usable and not mixed else [topic]
    if unusable:
        raise UserError(
            f"No message on {listed(unusable)} would give a useful warning. The problems above say why."
        )


def _latest(connection: Connection, topic: str) -> list[Message]:
    messages: list[Message] = []
    with Tail(connection, [topic], _LAST) as tail:
        if tail.caught_up:
            log.info("The topic %s is empty. Waiting up to %.0f s for messages.", topic, WAIT_SECONDS)
        deadline = time.monotonic() + WAIT_SECONDS
        while not tail.caught_up and len(messages) < _MOST:
            messages += tail.read()
        while not messages and time.monotonic() < deadline:
            messages += tail.read(2)
    return messages
