"""An episode's scores and expected values, row by row. The worker keeps none, so the rows are scored again."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_detector.alerts.episodes import Episode
from stream_detector.alerts.received import Time, epoch_seconds
from stream_detector.arrays import Float32, Float64, Int64
from stream_detector.engine.engine import Engine
from stream_detector.engine.history import process_history
from stream_detector.errors import UserError
from stream_detector.inputs.batch import Batch
from stream_detector.model.model import Bundle
from stream_detector.settings.base import TICKS

_LEAD_IN = 120, 600  # the least and the most rows shown before the alert


class Trace(NamedTuple):
    time: Int64  # (rows,) ticks
    score: Float32  # (rows,)
    actual: Float64  # (rows, sensors) in the user's units, of the sensors that were asked for
    expected: Float64
    member: int  # that scored the alert's row
    exact: bool  # the alert's row has the score that the alert has


def ticks_of(time: Time) -> int | None:
    amount = epoch_seconds(time) if isinstance(time, str) else time
    return None if amount is None else round(amount * TICKS)


def trace(model: Bundle, episode: Episode, batches: list[Batch], sensors: list[str]) -> Trace:
    """`batches` hold the stream's rows. The trace runs from before the alert to a little after the end."""
    alert, columns = episode.first_alert, [model.schema.sensors.index(name) for name in sensors]
    parts = list[dict[str, NDArray[Any]]]()
    for results in process_history(Engine(model), batches, explain=True):
        actual, expected = np.asarray(results.actual)[:, columns], np.asarray(results.expected)[:, columns]
        found: dict[str, NDArray[Any]] = {
            "position": results.batch.position,
            "time": results.time,
            "score": results.score,
            "member": results.member,
        }
        found |= {"sequence": results.sequence, "actual": actual, "expected": expected}
        parts.append({name: array[np.isfinite(results.score)] for name, array in found.items()})
    if not (alert.source and any(len(part["time"]) for part in parts)):
        raise UserError(
            "None of this machine's messages could be scored. If the worker can score them, give the console "
            "the worker's options for messages, such as --stream-from."
        )
    order = np.argsort(np.concatenate([part["sequence"] for part in parts]))
    rows = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    fired, time = int(np.abs(rows["position"] - alert.source.offset).argmin()), rows["time"]
    if model.schema.time_kind == "none":  # the worker counts a stream's rows from its very first
        time = time + (ticks_of(alert.time) or 0) - time[fired]
    ended = ticks_of(episode.end.time) if episode.end else None
    length = len(time) - fired if ended is None else int(np.append(time[fired:] > ended, True).argmax())
    lead_in = int(np.clip(2 * length, *_LEAD_IN))
    shown = slice(max(fired - lead_in, 0), fired + length + lead_in // 6)
    exact = alert.score is None or bool(np.isclose(rows["score"][fired], alert.score, rtol=0.01))
    member = int(rows["member"][fired])
    own = np.arange(len(time))[shown][rows["member"][shown] == member]  # another's scores have another scale
    return Trace(time[own], rows["score"][own], rows["actual"][own], rows["expected"][own], member, exact)
