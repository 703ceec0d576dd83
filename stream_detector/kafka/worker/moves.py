"""Hands a stream's state from one partition to another, when added partitions have moved its key.

The two partitions may belong to different workers. They talk through their commits, which are atomic and
fenced, so that a crash at any point neither loses a stream nor leaves it in both:

1. A partition that meets streams it does not hold stops before their first row, and commits a request.
2. Every other partition first scores the rows that it had by then. It then commits an answer, with the state
   of any of those streams that it holds, and holds them no longer.
3. When all have answered, the first takes in the streams, commits without the request, and goes on.

A partition that is waiting too answers at once, so that two never wait for each other. It keeps back the
streams for which it still has earlier rows, and those are asked for again. The earliest row is never kept back.
"""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate, filterfalse
from typing import NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Message

from stream_detector.engine.alerting.alerts import Alert
from stream_detector.errors import counted
from stream_detector.inputs.batch import NO_STREAM, Batch, Partition
from stream_detector.kafka.client.fetch import Fetcher, offset_of
from stream_detector.kafka.client.throttled_log import ThrottledLog
from stream_detector.kafka.diagnosis import Diagnosis
from stream_detector.kafka.state.checkpoint import Checkpoint, Request
from stream_detector.kafka.state.group import Group
from stream_detector.kafka.state.journal import Change, MovedStreams
from stream_detector.kafka.state.partition import PartitionState
from stream_detector.kafka.state.store import Blob, BlobMissing, Store
from stream_detector.kafka.worker.decoding import MessageDecoder
from stream_detector.kafka.worker.partitions import Partitions
from stream_detector.metrics.metrics import Metrics

log = logging.getLogger(__name__)

_IDLE_SECONDS, _BUSY_SECONDS = 0.25, 0.03  # between two looks at the group's commits
_SLOW_SECONDS = 60
_MOST_ANSWERS = 150  # as many as fit in a commit; the later requests wait their turn
_MOST_MOVES, _MOVES_SECONDS = 2, 600
"""A stream that keeps coming back is being sent to several partitions at once. It is then left in each."""

Timestamps = dict[str, int]
"""By stream, the Kafka timestamp of its first waiting message."""


class _First(NamedTuple):
    """A stream's first message in the queue."""

    offset: int
    timestamp: int  # Kafka's, but never less than that of a message before it
    keyed: bool


class Reply(msgspec.Struct):
    """What one partition has for a request."""

    names: list[str]  # of the streams that it gives
    streams: MovedStreams | None
    kept_back: list[str]


@dataclass
class _Memory:
    """What one partition remembers between steps. A successor finds it out again."""

    state: PartitionState
    new: set[str] = field(default_factory=set)  # streams of the last request that no other partition held
    ends: dict[str, int] = field(default_factory=dict)  # by request: this partition's end on first seeing it
    given: Counter[str] = field(default_factory=Counter)  # how often it has lately given each stream away
    counted_until: int = 0  # the partition's end when its topic's partitions were last counted
    given_since: float = field(default_factory=time.monotonic)
    asked_at: float = field(default_factory=time.monotonic)


@dataclass
class Moves:
    partitions: Partitions
    group: Group
    store: Store
    fetcher: Fetcher
    decoder: MessageDecoder
    diagnosis: Diagnosis
    metrics: Metrics

    def __post_init__(self) -> None:
        self._memories: dict[Partition, _Memory] = {}
        self._requested: dict[Blob, Timestamps] = {}
        self._next_look = 0.0
        self._warnings = ThrottledLog(log)

    def first_arrival(self, state: PartitionState, batch: Batch, messages: list[Message]) -> int | None:
        """The offset of the first row whose stream may have moved here. Scoring must stop before it."""
        if state.replaying or state.engine.model.schema.columns.records:
            return None
        if not any(filterfalse(state.engine.stream_names.__contains__, batch.names)):
            return None
        self._count_partitions(state, offset_of(messages[-1]))
        if not self.group.has_grown(state.partition.topic):
            return None
        arrivals = self._may_have_moved(state, _first_messages(batch, messages))
        return min((first.offset for first in arrivals.values()), default=None)

    def _count_partitions(self, state: PartitionState, offset: int) -> None:
        """Ask the broker, unless it has been asked since the message at `offset` was sent."""
        if offset >= (memory := self._memory(state)).counted_until:
            end = self.fetcher.watermarks(state.partition)[1]
            self.group.count_partitions(state.partition.topic)
            memory.counted_until = end

    def ask(self, state: PartitionState) -> None:
        """Step 1, for all such streams in the queue."""
        if not self.partitions.commit():
            return
        arrivals = self._may_have_moved(state, self._queued(state))
        on_their_way = {name for reply in self._replies(state.checkpoint).values() for name in reply.names}
        asked = {name: first.timestamp for name, first in arrivals.items() if name not in on_their_way}
        blob = self.store.save(state.partition, msgspec.msgpack.encode(asked))
        state.record(request=Request(blob, state.queue[0].timestamp()[1]))
        self._memory(state).asked_at, self._next_look = time.monotonic(), 0
        self.partitions.commit_then_publish(state)

    def run_due(self) -> None:
        """Steps 2 and 3. It returns at once unless a topic has grown."""
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _IDLE_SECONDS
        self._memories = {
            key: memory for key, memory in self._memories.items() if self.partitions.holds(memory.state)
        }
        in_use = set()
        for topic in filter(self.group.has_grown, {state.partition.topic for state in self.partitions}):
            commits = {key: commit.checkpoint for key, commit in self.group.commits(topic).items()}
            in_use |= {each.request.streams for each in commits.values() if each.request}
            for state in self.partitions:
                if state.partition.topic == topic and not state.replaying:
                    self._take_part(state, commits)
        self._requested = {blob: names for blob, names in self._requested.items() if blob in in_use}
        if in_use:
            self._next_look = time.monotonic() + _BUSY_SECONDS

    def _take_part(self, state: PartitionState, commits: dict[Partition, Checkpoint]) -> None:
        others = {key: checkpoint for key, checkpoint in commits.items() if key != state.partition}
        try:
            self._answer(state, others)
            if state.waiting and self.partitions.holds(state):
                self._take_in(state, others)
        except BlobMissing:
            log.debug("A blob was deleted while it was being read. The next look finds its replacement.")

    def _answer(self, state: PartitionState, others: dict[Partition, Checkpoint]) -> None:
        """Step 2. It also forgets the answers to requests that have ended."""
        memory, checkpoint = self._memory(state), state.checkpoint
        asking = sorted(
            (each.request.timestamp, key, each.request) for key, each in others.items() if each.request
        )
        requests = {request.id: (key, request) for _, key, request in asking[:_MOST_ANSWERS]}
        answered = {id_: has for id_, has in checkpoint.answered.items() if id_ in requests}
        if unseen := requests.keys() - answered.keys() - memory.ends.keys():
            memory.ends |= dict.fromkeys(unseen, self.group.end_of(state.partition))
        memory.ends = {
            id_: end for id_, end in memory.ends.items() if id_ in requests and id_ not in answered
        }
        read: float = state.position
        if state.waiting:  # it can score no further, but its queue shows which streams still have rows here
            read = np.inf if state.paused else state.fetched
        due = {id_: requests[id_] for id_, end in memory.ends.items() if end <= read}
        if not due and answered == checkpoint.answered:
            return

        asked = {id_: self._names_in(request) for id_, (_, request) in due.items()}
        before, open_ids = self._replies(checkpoint), {request.id for _, _, request in asking}
        replies = {id_: reply for id_, reply in before.items() if id_ in open_ids}
        queued = self._queued(state) if due and state.queue else {}
        if not self.partitions.commit():
            return
        alerts: list[Alert] = []
        left: list[str] = []
        for id_, (asker, _) in due.items():
            if id_ not in replies and (reply := self._reply(state, asked[id_], queued, asker, others[asker])):
                replies[id_] = reply
                left += reply.names
                alerts += state.silence.forget(reply.names, "recovered")
            answered[id_] = int(id_ in replies)
        state.record(answered=answered)
        if replies.keys() != before.keys():
            state.unsaved["replies"] = msgspec.msgpack.encode(replies) if replies else None
        if left:
            state.record_change(Change(leave=left))
            self.partitions.refresh(state)
        self.partitions.commit_then_publish(state, alerts)

    def _reply(
        self,
        state: PartitionState,
        asked: Timestamps,
        queued: dict[str, _First],
        asker: Partition,
        theirs: Checkpoint,
    ) -> Reply | None:
        """Takes the streams that it gives out of the engine. None if there is nothing to say."""
        memory = self._memory(state)
        if time.monotonic() > memory.given_since + _MOVES_SECONDS:
            memory.given, memory.given_since = Counter(), time.monotonic()
        # With a full queue, any stream may have rows that are not fetched yet.
        full = state.waiting and state.paused
        unfetched = max(message.timestamp()[1] for message in state.queue) + 1 if full else np.inf
        names, kept_back = [], []
        for name, timestamp in asked.items():
            own_first = queued[name].timestamp if name in queued else unfetched
            if memory.given[name] >= _MOST_MOVES:
                if name in state.engine:
                    self.diagnosis.split_streams({name}, state.partition, asker)
            elif (own_first, state.partition) < (timestamp, asker):
                kept_back.append(name)
            elif name in state.engine:
                names.append(name)
        memory.given.update(names)
        memory.new.difference_update(names)
        streams = MovedStreams.of(state.engine.split_off(names), theirs.model_id) if names else None
        return Reply(names, streams, kept_back) if names or kept_back else None

    def _take_in(self, state: PartitionState, others: dict[Partition, Checkpoint]) -> None:
        """Step 3."""
        request, memory = state.checkpoint.request, self._memory(state)
        assert request
        if late := [key.partition for key, each in others.items() if request.id not in each.answered]:
            if time.monotonic() > memory.asked_at + _SLOW_SECONDS:
                place = f"{state.partition.topic}[{state.partition.partition}]"
                text = f"{place} is waiting for streams that may have moved from the partitions {late}."
                self._warnings.warn("slow", f"{text} Check that their workers are up to date and not behind.")
            return
        replies = [self._replies(each)[request.id] for each in others.values() if each.answered[request.id]]
        new = self._names_in(request).keys() - {name for reply in replies for name in reply.kept_back}
        if not self.partitions.commit():
            return
        alerts, moved = [], {name for reply in replies for name in reply.names}
        if moved:
            change = Change(arrive=[reply.streams for reply in replies if reply.streams])
            alerts = change.apply(state.engine)
            state.record_change(change)
            self.partitions.refresh(state)
        state.record(request=None)
        memory.new = new - moved
        if self.partitions.commit_then_publish(state, alerts) and moved:
            log.info("%s moved to %s[%d].", counted(len(moved), "stream"), *state.partition)
            self.metrics.moved_streams(len(moved))
            home = state.partition.key.encode()
            for each in state.engine.open_episodes():
                if each.stream in moved:  # their firing alerts name the old partition
                    self.store.write_entry(f"moved/{each.episode}", home)

    def _queued(self, state: PartitionState) -> dict[str, _First]:
        return _first_messages(self.decoder.decode(state, state.queue).batch, state.queue)

    def _may_have_moved(self, state: PartitionState, streams: dict[str, _First]) -> dict[str, _First]:
        """A message without a key has no partition of its own, so its stream cannot be said to move."""
        new = self._memory(state).new
        return {
            name: first
            for name, first in streams.items()
            if first.keyed and name not in state.engine and name not in new
        }

    def _memory(self, state: PartitionState) -> _Memory:
        if (memory := self._memories.get(state.partition)) is None or memory.state is not state:
            memory = self._memories[state.partition] = _Memory(state)
        return memory

    def _names_in(self, request: Request) -> Timestamps:
        if request.streams not in self._requested:
            self._requested[request.streams] = msgspec.msgpack.decode(self.store.load(request.streams))
        return self._requested[request.streams]

    def _replies(self, checkpoint: Checkpoint) -> dict[str, Reply]:
        if not checkpoint.replies:
            return {}
        return msgspec.msgpack.decode(self.store.load(checkpoint.replies), type=dict[str, Reply])


def _first_messages(batch: Batch, messages: list[Message]) -> dict[str, _First]:
    """For each stream that has a row in the batch, which was decoded from these messages."""
    named = np.flatnonzero(batch.stream != NO_STREAM)[::-1]  # in reverse, so that the first row wins
    names = map(batch.names.__getitem__, batch.stream[named].tolist())
    offsets = dict(zip(names, batch.position[named].tolist(), strict=True))
    index_of = {offset: index for index, offset in enumerate(map(offset_of, messages))}
    timestamps = list(accumulate((message.timestamp()[1] for message in messages), max))
    return {
        name: _First(offset, timestamps[index_of[offset]], messages[index_of[offset]].key() is not None)
        for name, offset in offsets.items()
    }
