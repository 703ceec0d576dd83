"""Decides which field of an object is which column, from the names in that object alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from stream_detector.errors import quoted
from stream_detector.inputs.messages.decoded import Reason, Refused
from stream_detector.inputs.messages.documents import Path, dotted, loosely, wrappers
from stream_detector.inputs.messages.mapping.quality import Mark, find_marks

_CACHED_PATHS = 10_000
_CACHED_SHAPES = 32
_GUESSED = 99  # ranks after every name
_HEADERS = ("head", "header", "headers", "meta", "metadata")

DOUBTFUL_TIMES = ("t", "origin", "sentat", "senton", "publishedat", "receivedat", "receivedon")
"""Names of a time if the value is one, the best first. All but `t` say when a whole message was made or passed on."""


class Wanted(NamedTuple):
    """A column to find. A name matches the end of a field's path; after a dot, as `.key`, all of it."""

    column: str
    names: tuple[str, ...]  # the best first
    fix: str | None  # the option that settles a tie; without one, a tie matches nothing
    pinned: bool = False  # the user named the field
    guess: Callable[[str], bool] | None = None  # which other names will do, if no column has them


class Candidate(NamedTuple):
    """A field that may be the time. Its value has a say too, so the choice is made for each row."""

    rank: tuple[int, ...]  # the lowest wins
    path: Path
    doubt: int  # its place in DOUBTFUL_TIMES, from 1; or 0


class Match(NamedTuple):
    sensors: tuple[Path | None, ...]
    labels: tuple[Path | None, ...]  # the time, the stream and all else that is not a sensor
    deciding: frozenset[Path]  # without one of these, the other fields might match differently
    times: list[Candidate]  # for the first label, the best first
    marks: list[Mark]


class _Rank(NamedTuple):
    """How well a field fits a column; the lowest wins."""

    outer: int  # leading parts of the path that the name leaves out
    choice: int  # which of the column's names
    respelled: bool


_Claims = list[tuple[_Rank, Path]]


class Matcher:
    """Sensors are taken from one level of nesting, the outermost that has any.

    So when a message lacks `temperature`, its `room.temperature` is not scored in its place.
    """

    def __init__(
        self, sensors: Sequence[Wanted], labels: Sequence[Wanted], quality: str | None, alone: bool = False
    ) -> None:
        self.sensors, self.labels = sensors, labels
        self._quality, self._alone = quality, alone
        self._wanted = [*sensors, *labels]
        self._by_name: dict[str, list[tuple[int, int, str]]] = defaultdict(list)
        for column, wanted in enumerate(self._wanted):
            for choice, name in enumerate(wanted.names):
                self._by_name[loosely(name)].append((column, choice, name))
        self._guessers = [(column, w.guess) for column, w in enumerate(self._wanted) if w.guess]
        self._claims = lru_cache(_CACHED_PATHS)(self._find_claims)
        self.match = lru_cache(_CACHED_SHAPES)(self._find_match)

    def _find_match(self, paths: tuple[Path, ...]) -> Match | Refused:
        """A refusal if two fields fit one column equally."""
        rivals: dict[int, _Claims] = defaultdict(list)
        for path in paths:
            for column, rank in self._claims(path):
                rivals[column].append((rank, path))
        count, found = len(self.sensors), list[Path | None]([None] * len(self._wanted))
        home, deciding = self._drop_inner_sensors(rivals)
        times = sorted(self._candidate(rank, path, home) for rank, path in rivals.pop(count, []))
        if self._alone and 0 in rivals:  # the readings within a message share the time at which it was made
            times = [time for time in times if time.doubt <= 1 or len(time.path) == 1]
        if times:
            found[count] = times[0].path
            deciding.update(time.path for time in times if len(times) > 1)
        for column, claims in rivals.items():
            (best, path), *others = sorted(claims)
            deciding.update(path for _, path in claims if others)
            if not others or others[0][0] != best:
                found[column] = path
            elif self._wanted[column].fix:
                return ambiguous(self._wanted[column], path, others[0][1])
        readings = list(filter(None, found[:count] if count else paths))
        spare = set(paths).difference(found if count else ())
        unread = [path for path in paths if path in spare]
        marks = list(find_marks(unread, readings, self._quality, self._alone))
        return Match(tuple(found[:count]), tuple(found[count:]), frozenset(deciding), times, marks)

    def _drop_inner_sensors(self, rivals: dict[int, _Claims]) -> tuple[Path, set[Path]]:
        """Returns the object that holds the sensors, and the field that shows this, if that decides anything.

        A path given in full stands at any level.
        """
        best = {column: min(claims) for column, claims in rivals.items() if column < len(self.sensors)}
        free = {c: claim for c, claim in best.items() if claim[0].outer or not self.sensors[c].pinned}
        if not free:
            return (), set()
        outermost, path = min(free.values())
        inner = [rivals.pop(column) for column, (rank, _) in free.items() if rank.outer > outermost.outer]
        decides = inner or (outermost.outer and len(rivals.get(len(self.sensors), ())) > 1)
        return path[: outermost.outer], {path} if decides else set()

    def _candidate(self, rank: _Rank, path: Path, home: Path) -> Candidate:
        """First come times around the sensors, then a header's or a reading's own, then the time at which the message
        passed, and last those of other branches, such as a GPS fix's. Among equals, the model's name, then the nearest.
        """
        shared = 0 if self.labels[0].pinned else sum(home[:n] == path[:n] for n in range(1, rank.outer + 1))
        name, parent, away = loosely(path[-1]), path[:-1], rank.outer - shared
        doubt = DOUBTFUL_TIMES.index(name) + 1 if rank.choice == _GUESSED and name in DOUBTFUL_TIMES else 0
        own = loosely(*parent[-1:]) in _HEADERS or any(c < len(self.sensors) for c, _ in self._named(parent))
        place = 3 if away and not own else 2 if doubt > 1 else min(away, 1)
        return Candidate((place, away, rank.choice, -shared, doubt, rank.respelled), path, doubt)

    def _find_claims(self, path: Path) -> list[tuple[int, _Rank]]:
        """The columns that a field could be, among them one sensor at most."""
        claims, count = [claim for outer in wrappers(path) for claim in self._named(outer)], len(self.sensors)
        if not (claims and count):  # `capture` has no sensors, and a column for every field
            rank = _Rank(len(path) - 1, _GUESSED, True)
            claims += [(column, rank) for column, guess in self._guessers if guess(path[-1])]
        sensors = sorted((rank, column) for column, rank in claims if column < count)
        labels = {column: rank for column, rank in reversed(claims) if column >= count}
        return [*{c: rank for rank, c in sensors if rank == sensors[0][0]}.items(), *labels.items()]

    def _named(self, path: Path) -> Iterator[tuple[int, _Rank]]:
        for outer in range(len(path)):
            if outer and loosely(path[outer - 1]) == "errors":
                return  # it holds a code under each failed sensor's name
            name = dotted(path[outer:])
            end = name.rpartition("/")[2] if name.startswith("/") else name  # of an address, as /port1/flow
            known = loosely(name) if loosely(name) in self._by_name else loosely(end)
            for column, choice, spelled in self._by_name.get(known, ()):
                if not (outer and spelled.startswith(".")):
                    yield column, _Rank(outer, choice, spelled.removeprefix(".") != name)


def ambiguous(wanted: Wanted, first: Path, second: Path) -> Refused:
    both = f"Both {quoted(dotted(first))} and {quoted(dotted(second))} could be {quoted(wanted.column)}."
    return Refused(Reason.AMBIGUOUS, f"{both} Choose with {wanted.fix}FIELD.")
