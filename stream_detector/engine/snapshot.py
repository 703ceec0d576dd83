"""An engine's state as bytes.

The arrays are those of `Streams`, a structured one split into its fields, and the waiting rows. An array that a
snapshot lacks starts as zeros, as in a new stream, so a stage may gain state without a new format.
"""

from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from stream_detector.engine.episodes import UNFAMILIAR
from stream_detector.engine.intake.assembly import assembly_layout
from stream_detector.engine.intake.filling import filling_layout
from stream_detector.engine.intake.waiting import SOURCE, Waiting
from stream_detector.engine.retirement import SETTLED
from stream_detector.engine.rows import ROW, WHOLE_ROW
from stream_detector.engine.streams import Streams
from stream_detector.inputs.batch import File, Partition
from stream_detector.model.file import format_1
from stream_detector.model.file.container import Arrays, Format, stored
from stream_detector.model.model import Model

SNAPSHOT = Format("snapshot", b"SDSTATE\n", version=2)

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_WAITING_FIELDS = ("time", "repeat", "marker", "slot", "context", "tag", "match", "label")


class State(NamedTuple):
    streams: Streams
    episodes: dict[int, dict[int, str]]  # as `Episodes.open`
    waiting: Waiting
    several_topics: bool


class _Source(msgspec.Struct, array_like=True):
    name: str  # of the file or topic
    partition: int | None
    position: _Count
    number: _Count
    keep: tuple[str | None, ...]


class _Content(msgspec.Struct):
    model: str
    limit: Annotated[int, msgspec.Meta(ge=1)]
    rows_seen: _Count
    names: list[str | None]
    episodes: dict[int, dict[int, str]]
    # Format 1 has none of the rest.
    elapsed: _Count = 0
    several_topics: bool = False
    waiting: list[_Source] = msgspec.field(default_factory=list)


def pack(model: Model, state: State) -> bytes:
    streams, waiting = state.streams, state.waiting.used()
    sources = [
        _Source(origin[0], origin.partition if isinstance(origin, Partition) else None, *rest)
        for origin, *rest in waiting.sources.tolist()
    ]
    content = _Content(
        model.id, streams.limit, streams.rows_seen, streams.names, state.episodes,
        streams.elapsed, state.several_topics, sources,
    )  # fmt: skip
    arrays = dict(streams.to_arrays())
    if sources:
        arrays |= {f"waiting/{field}": waiting.rows[field] for field in _WAITING_FIELDS}
        arrays["waiting/values"] = waiting.values.view(np.int64)  # stored floats must be finite
    return SNAPSHOT.pack(content, arrays)


def unpack(model: Model, streams: Streams, data: bytes, place: str) -> State:
    """`streams` is empty and has the model's layout. It is filled."""
    sensors = len(model.schema.sensors)
    with SNAPSHOT.opened(data, place) as (header, arrays):
        content = msgspec.convert(header, _Content, str_keys=True)
        if content.model != model.id:
            raise ValueError(f"it belongs to the model {content.model}, not {model.id}")
        streams.limit, streams.elapsed = content.limit, content.elapsed
        streams.adopt(content.names, content.rows_seen)
        waiting = _waiting(model, content, arrays) if content.waiting else Waiting.empty()
        abouts = {about for episodes in content.episodes.values() for about in episodes}
        if not {*content.episodes, *waiting.rows["slot"].tolist()} <= set(streams.slots.values()) or not all(
            UNFAMILIAR <= about < sensors for about in abouts
        ):
            raise ValueError("its counts are out of range")
        if "tags/total" in arrays:
            streams.hold(assembly_layout(sensors))
        if "slow_values" in arrays:
            streams.hold(filling_layout(sensors))
        if SNAPSHOT.version_of(data) > 1:
            streams.fill(arrays)
        else:
            levels = stored(arrays, "levels", streams.to_arrays()["signals"].shape)
            streams.fill({**arrays, "signals": format_1.state(levels)})
            _from_format_1(streams)
    return State(streams, content.episodes, waiting, content.several_topics)


def _waiting(model: Model, content: _Content, arrays: Arrays) -> Waiting:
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


def _from_format_1(streams: Streams) -> None:
    """Derive the state of the stages that format 1 lacked from the clock's, which did their work."""
    count = len(streams.names)
    clock, order, activity = (streams[name][:count] for name in ("clock", "order", "activity"))
    order["started"], order["time"] = clock["started"], clock["time"]
    if "interval" in streams:
        interval = streams["interval"][:count]
        order["started"] |= interval["started"]
        order["time"] = np.where(interval["started"], interval["time"], clock["time"])
    activity["time"] = clock["latest"]
    activity["messages"] = np.where((clock["spacings"] > 0) | clock["broken"], SETTLED, clock["started"])
    streams["coverage"]["complete"][:count] = clock["running"]  # what it lacks has raised a sensor_fault
