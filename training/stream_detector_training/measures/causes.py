"""Each event's cause as the user gave it, and how the causes that alerts named compare."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_detector.arrays import Bool, Int64
from stream_detector.errors import counted
from stream_detector.inputs.batch import Batch
from stream_detector_training.measures.timeline import Timeline


def given_causes(batch: Batch, first: int = 0) -> pl.DataFrame:
    """The labelled rows: each one's stream, its number counting from `first`, and its cause."""
    at = (
        np.flatnonzero(batch.label)
        if batch.label is not None and batch.cause is not None
        else np.zeros(0, np.int64)
    )
    causes = pl.Series("cause", [] if batch.cause is None else batch.cause[at].tolist(), pl.String)
    return pl.DataFrame([batch[at].stream_column().fill_null(""), pl.Series("number", at + first), causes])


def event_causes(
    given: pl.DataFrame, timeline: Timeline, label: Bool, streams: pl.Series, numbers: Int64
) -> list[str | None]:
    """The first cause on each event's rows, spelled as it first was in any case. The last three arguments are (n,).

    A row that is assembled from readings has the number of a later one, so it takes the last cause up to that.
    """
    rows = np.flatnonzero(label)
    event = timeline.events.searchsorted(rows, "right") - 1
    labelled = pl.DataFrame(
        {"stream": streams.gather(rows).fill_null(""), "number": numbers[rows], "event": event}
    )
    given = given.with_columns(pl.col("cause").first().over(pl.col("cause").str.to_lowercase()))
    found = labelled.sort("number").join_asof(given, on="number", by="stream", check_sortedness=False)
    causes = dict(
        found.drop_nulls("cause").unique("event", keep="first").select("event", "cause").iter_rows()
    )
    return [causes.get(event) for event in range(len(timeline.events))]


class Confusion(NamedTuple):
    """Of warned events with a cause: how often each pair of that cause and the one named, or None, occurred."""

    counts: Counter[tuple[str, str | None]]

    @classmethod
    def of(cls, pairs: Sequence[tuple[str | None, str | None]], known: Sequence[str]) -> Confusion:
        spelled = {name.lower(): name for name in known}
        return cls(Counter((spelled.get(cause.lower(), cause), named) for cause, named in pairs if cause))

    @property
    def right(self) -> int:
        return sum(count for (cause, named), count in self.counts.items() if cause == named)

    @property
    def unnamed(self) -> int:
        return sum(count for (_, named), count in self.counts.items() if named is None)

    @property
    def named(self) -> list[str]:
        return sorted({named for _, named in self.counts if named})

    def table(self) -> list[tuple[str, list[int]]]:
        """For each cause, a count for each of `named` and then for none."""
        columns = [*self.named, None]
        return [
            (cause, [self.counts[cause, named] for named in columns])
            for cause in sorted({c for c, _ in self.counts})
        ]

    def in_words(self) -> str:
        total = self.counts.total()
        return (
            f"Of {counted(total, 'caught event')} with a cause, the last alert named the right one for {self.right:,}, "
            f"another for {total - self.right - self.unnamed:,}, and none for {self.unnamed:,}."
        )
