"""Decides which field of a message is which column, from the names in that message alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from stream_detector.errors import quoted
from stream_detector.inputs.cells.names import fold
from stream_detector.inputs.messages.decoded import Reason, Refused
from stream_detector.inputs.messages.documents import Path, dotted

_CACHED_PATHS = 10_000
_CACHED_SHAPES = 16
_GUESSED = 99  # ranks after every name


class Wanted(NamedTuple):
    """A column to find. A name matches the end of a field's path; after a dot, as `.key`, all of it."""

    column: str
    names: tuple[str, ...]  # the best first
    fix: str | None  # the option that settles a tie; without one, a tie matches nothing
    pinned: bool = False  # the user named the field
    needed: bool = False  # a message without it has the wrong shape
    guess: Callable[[str], bool] | None = None  # which other names will do, if no column has them


class Match(NamedTuple):
    sensors: tuple[Path | None, ...]
    labels: tuple[Path | None, ...]  # the time, the stream and all else that is not a sensor
    deciding: frozenset[Path]  # without one of these, the other fields might match differently

    @property
    def used(self) -> set[Path]:
        return {path for path in self.sensors + self.labels if path}


class _Rank(NamedTuple):
    """How well a field fits a column; the lowest wins."""

    outer: int  # leading parts of the path that the name leaves out
    choice: int  # which of the column's names
    respelled: bool


class Matcher:
    """Sensors are taken from one level of nesting, the outermost that has any.

    So when a message lacks `temperature`, its `room.temperature` is not scored in its place.
    """

    def __init__(self, sensors: Sequence[Wanted], labels: Sequence[Wanted]) -> None:
        self.sensors, self.labels = sensors, labels
        self._wanted = [*sensors, *labels]
        self._by_name: dict[str, list[tuple[int, int, str]]] = defaultdict(list)
        for column, wanted in enumerate(self._wanted):
            for choice, name in enumerate(wanted.names):
                self._by_name[loosely(name.removeprefix("."))].append((column, choice, name))
        self._guessers = [(column, w.guess) for column, w in enumerate(self._wanted) if w.guess]
        self._claims = lru_cache(_CACHED_PATHS)(self._find_claims)
        self._match = lru_cache(_CACHED_SHAPES)(self._find_match)

    def match(self, paths: tuple[Path, ...]) -> Match:
        """Raises `Refused` if no field is a sensor, or if two fit one column equally."""
        match = self._match(paths)
        if isinstance(match, Refused):
            raise Refused(match.reason, match.detail)
        return match

    def _find_match(self, paths: tuple[Path, ...]) -> Match | Refused:
        rivals: dict[int, list[tuple[_Rank, Path]]] = defaultdict(list)
        for path in paths:
            for column, rank in self._claims(path):
                rivals[column].append((rank, path))
        deciding = self._drop_inner_sensors(rivals)
        found: list[Path | None] = [None] * len(self._wanted)
        for column, claims in rivals.items():
            (best, path), *others = sorted(claims)
            wanted = self._wanted[column]
            if others or wanted.needed:
                deciding.update(path for _, path in claims)
            if not others or others[0][0] != best:
                found[column] = path
            elif wanted.fix:
                return _ambiguous(wanted, path, others[0][1])
        for wanted, place in zip(self._wanted, found, strict=True):
            if wanted.needed and not place:
                detail = f"It has no field {quoted(wanted.names[0])}. Name one with {wanted.fix}FIELD"
                detail += ", or give --tag-from none if a message holds a whole row."
                return Refused(Reason.WRONG_SHAPE, detail)
        sensors = tuple(found[: len(self.sensors)])
        if sensors and not any(sensors):
            return self._no_sensors(paths)
        return Match(sensors, tuple(found[len(sensors) :]), frozenset(deciding))

    def _drop_inner_sensors(self, rivals: dict[int, list[tuple[_Rank, Path]]]) -> set[Path]:
        """Returns a field because of which any were dropped. A path given in full stands at any level."""
        best = {column: min(claims) for column, claims in rivals.items() if column < len(self.sensors)}
        free = {c: claim for c, claim in best.items() if claim[0].outer or not self.sensors[c].pinned}
        outermost = min(free.values(), default=None)
        inner = [
            column for column, (rank, _) in free.items() if outermost and rank.outer > outermost[0].outer
        ]
        for column in inner:
            del rivals[column]
        return {outermost[1]} if outermost and inner else set()

    def _find_claims(self, path: Path) -> list[tuple[int, _Rank]]:
        """The columns that a field could be, among them one sensor at most."""
        claims = list(self._named(path))
        if len(path) > 1 and fold(path[-1]) == "value":  # a reading wrapped with its unit or quality
            claims += self._named(path[:-1])
        if not claims:
            rank = _Rank(len(path) - 1, _GUESSED, True)
            return [(column, rank) for column, guess in self._guessers if guess(path[-1])]
        count = len(self.sensors)
        sensors = sorted((rank, column) for column, rank in claims if column < count)
        labels = {column: rank for column, rank in reversed(claims) if column >= count}
        return [(column, rank) for rank, column in sensors if rank == sensors[0][0]] + list(labels.items())

    def _named(self, path: Path) -> Iterator[tuple[int, _Rank]]:
        for outer in range(len(path)):
            name = dotted(path[outer:])
            for column, choice, spelled in self._by_name.get(loosely(name), ()):
                if not (outer and spelled.startswith(".")):
                    yield column, _Rank(outer, choice, spelled.removeprefix(".") != name)

    def _no_sensors(self, paths: tuple[Path, ...]) -> Refused:
        names = [dotted(path) for path in paths]
        fix = "Name each sensor's field with --field SENSOR=FIELD"
        if any(fold(path[-1]) == "value" for path in paths):
            fix += ", or with one tag a message give --tag-from FIELD"
        has = ", ".join(quoted(name, limit=40) for name in names[:8]) + (", ..." if len(names) > 8 else "")
        return Refused(
            Reason.NO_SENSORS,
            f"None of its fields ({has}) is one that the model reads, "
            f"such as {quoted(self.sensors[0].names[0])}. {fix}.",
        )


def loosely(name: str) -> str:
    """As columns are matched in files; besides, `motor_temp` is the same as the path `motor.temp`."""
    return fold(name).replace(".", "")


def _ambiguous(wanted: Wanted, first: Path, second: Path) -> Refused:
    return Refused(
        Reason.AMBIGUOUS,
        f"Both {quoted(dotted(first))} and {quoted(dotted(second))} could be {quoted(wanted.column)}. "
        f"Choose with {wanted.fix}FIELD.",
    )
