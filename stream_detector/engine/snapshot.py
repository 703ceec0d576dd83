"""An engine's state as bytes.

The arrays are those of the engine's `Streams`, a structured one split into its fields. Those of member i's lane, and
its waiting rows, follow under "i/". An array that a snapshot lacks starts as zeros, as in a new stream, so a stage
may gain state without a new format.
"""

from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from stream_detector.engine.alerting.episodes import UNFAMILIAR
from stream_detector.engine.intake.assembly import assembly_layout
from stream_detector.engine.intake.filling import filling_layout
from stream_detector.engine.intake.waiting import SOURCE, Waiting
from stream_detector.engine.lane import Lane
from stream_detector.engine.retirement import ESTABLISHED
from stream_detector.engine.rows import ROW, WHOLE_ROW
from stream_detector.engine.streams import Streams
from stream_detector.inputs.batch import File, Partition
from stream_detector.model.file import format_1
from stream_detector.model.file.container import Arrays, Format, by_owner, stored
from stream_detector.model.model import Bundle, Model

SNAPSHOT = Format("snapshot", b"SDSTATE\n", version=2)

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_WAITING_FIELDS = ("time", "repeat", "marker", "slot", "context", "tag", "match", "label")


class State(NamedTuple):
    streams: Streams
    lanes: dict[int, Lane]  # by member
    several_topics: bool


class _Source(msgspec.Struct, array_like=True):
    name: str  # of the file or topic
    partition: int | None
    position: _Count
    number: _Count
    keep: tuple[str | None, ...]


class _Lane(msgspec.Struct):
    names: list[str | None]
    episodes: dict[int, dict[int, str]]
    waiting: list[_Source] = msgspec.field(default_factory=list)


class _Content(msgspec.Struct):
    model: str
    limit: Annotated[int, msgspec.Meta(ge=1)]
    rows_seen: _Count
    names: list[str | None]
    # Format 1 has none of the rest.
    lanes: dict[_Count, _Lane] = msgspec.field(default_factory=dict)
    elapsed: _Count = 0
    several_topics: bool = False


def pack(model: Bundle, state: State) -> bytes:
    streams, arrays, lanes = state.streams, dict(state.streams.to_arrays()), {}
    for member, lane in sorted(state.lanes.items()):
        waiting, own = lane.waiting.used(), dict(lane.streams.to_arrays())
        sources = [
            _Source(origin[0], origin.partition if isinstance(origin, Partition) else None, *rest)
            for origin, *rest in waiting.sources.tolist()
        ]
        if sources:
            own |= {f"waiting/{field}": waiting.rows[field] for field in _WAITING_FIELDS}
            own["waiting/values"] = waiting.values.view(np.int64)  # stored floats must be finite
        lanes[member] = _Lane(lane.streams.names, lane.episodes.open, sources)
        arrays |= {f"{member}/{name}": array for name, array in own.items()}
    content = _Content(
        model.id, streams.limit, streams.rows_seen, streams.names, lanes, streams.elapsed, state.several_topics
    )  # fmt: skip
    return SNAPSHOT.pack(content, arrays)


def unpack(model: Bundle, streams: Streams, data: bytes, place: str) -> State:
    """`streams` is empty and has the engine's layout. It is filled."""
    with SNAPSHOT.opened(data, place) as (header, arrays):
        content = msgspec.convert(header, _Content, str_keys=True)
        if content.model != model.id:
            raise ValueError(f"it belongs to the model {content.model}, not {model.id}")
        streams.limit, streams.elapsed = content.limit, content.elapsed
        streams.adopt(content.names, content.rows_seen)
        streams.fill(arrays)
        members = streams["route"]["member"]
        if (
            max(content.lanes, default=0) >= len(model.members)
            or not np.isin(members[members != 0] - 1, list(content.lanes)).all()
        ):
            raise ValueError("its members are not the model's")
        lanes, owned = {member: Lane(model, member) for member in content.lanes}, by_owner(arrays)
        for member, lane in lanes.items():
            _fill(lane, content.lanes[member], owned[str(member)])
        if SNAPSHOT.version_of(data) == 1:
            lanes[0] = _from_format_1(model, msgspec.convert(header, _Lane, str_keys=True), arrays, streams)
    return State(streams, lanes, content.several_topics)


def _fill(lane: Lane, content: _Lane, arrays: Arrays) -> None:
    streams, sensors = lane.streams, len(lane.sensors)
    streams.adopt(content.names, 0)
    lane.episodes.open = content.episodes
    if content.waiting:
        lane.waiting = _waiting(lane.model, content, arrays)
    abouts = {about for episodes in content.episodes.values() for about in episodes}
    slots = {*content.episodes, *lane.waiting.rows["slot"].tolist()}
    if not slots <= set(streams.slots.values()) or not all(UNFAMILIAR <= about < sensors for about in abouts):
        raise ValueError("its counts are out of range")
    if "tags/total" in arrays:
        streams.hold(assembly_layout(sensors))
    if "slow_values" in arrays:
        streams.hold(filling_layout(sensors))
    streams.fill(arrays)


def _waiting(model: Model, content: _Lane, arrays: Arrays) -> Waiting:
    count, sensors = len(content.waiting), len(model.schema.sensors)
    rows = np.zeros(count, ROW)
    for field in _WAITING_FIELDS:
        rows[field] = stored(arrays, f"waiting/{field}", rows[field].shape, rows[field].dtype)
    narrow = (rows["tag"] != WHOLE_ROW).all() and np.shape(arrays.get("waiting/values", ())) == (count, 1)
    values = stored(arrays, "waiting/values", (count, 1 if narrow else sensors), np.int64).view(np.float64)
    if not ((rows["tag"] == WHOLE_ROW) | (rows["tag"] >= 0) & (rows["tag"] < sensors)).all() or any(
        len(source.keep) != len(model.schema.columns.keep) for source in content.waiting
    ):
        raise ValueError("its waiting rows are not the model's")
    sources: list[Any] = [
        (
            File(s.name) if s.partition is None else Partition(s.name, s.partition),
            s.position,
            s.number,
            s.keep,
        )
        for s in content.waiting
    ]
    return Waiting(rows, values, np.array(sources, SOURCE))


def _from_format_1(model: Bundle, content: _Lane, arrays: Arrays, engine: Streams) -> Lane:
    """It had one member. The state of the stages that it lacked is derived from the clock's, which did their work."""
    lane, count = Lane(model, 0), len(content.names)
    streams = lane.streams
    levels = stored(arrays, "levels", (count, *streams["signals"].shape[1:]))
    _fill(lane, content, {**arrays, "signals": format_1.state(levels)})
    engine["route"]["member"][list(engine.slots.values())] = 1
    clock, order, activity = streams["clock"][:count], streams["order"][:count], engine["activity"][:count]
    order["started"], order["time"] = clock["started"], clock["time"]
    if "interval" in streams:
        interval = streams["interval"][:count]
        order["started"] |= interval["started"]
        order["time"] = np.where(interval["started"], interval["time"], clock["time"])
    activity["time"] = clock["latest"]
    activity["messages"] = np.where((clock["spacings"] > 0) | clock["broken"], ESTABLISHED, clock["started"])
    streams["coverage"]["complete"][:count] = clock["running"]  # what it lacks has raised a sensor_fault
    return lane
