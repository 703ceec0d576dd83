"""`train --by`: a member for each group of a history, and a fallback for each set of sensors."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from stream_detector.arrays import UInt8
from stream_detector.errors import UserError, counted, listed, no_column, quoted
from stream_detector.inputs.cells.names import fold
from stream_detector.inputs.infer.history import History
from stream_detector.model.file.routes import MAX_MEMBERS, Routes, value_key
from stream_detector.model.model import MAX_MODEL_BYTES, Bundle, Facts, MixedModel, Model
from stream_detector.settings.base import MAX_STREAMS
from stream_detector.settings.models.training import Alerting, Autoencoder, Training
from stream_detector_training.data.groups import Groups
from stream_detector_training.data.preparing import FEW_RECORDS, FEW_ROWS
from stream_detector_training.evaluation.seen import remember
from stream_detector_training.progress import Progress, quietly
from stream_detector_training.summary import DESCRIBED_IN_FULL
from stream_detector_training.train import train_on
from stream_detector_training.validate.budgets import calibrate_bundle, member_aim
from stream_detector_training.validate.calibration import check_aim

FALLBACK = "(other)"


def train_bundle(
    history: History, training: Training, autoencoder: Autoencoder, alerting: Alerting,
    progress: Progress = quietly, say: Callable[[str], None] = lambda _: None, review: UInt8 | None = None,
) -> Bundle:  # fmt: skip
    """As `train_on`, which is all that it takes without --by."""
    if not history.schema.columns.by:
        return train_on(history, training, autoencoder, alerting, progress, say, review)
    check_aim(alerting, history.rows.label is not None, history.schema.time_kind == "date")
    for name in training.kinds:
        if fold(name) not in map(fold, history.schema.sensors):
            raise no_column("--kind: the history", name, history.schema.sensors)
    members = _Members(history, Groups(history), training, autoencoder, alerting, progress, say, review)
    return calibrate_bundle(members.train(), alerting)


@dataclass
class _Members:
    history: History
    groups: Groups
    training: Training
    autoencoder: Autoencoder
    alerting: Alerting
    progress: Progress
    say: Callable[[str], None]
    review: UInt8 | None

    models: list[Model] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    member_of: dict[int, int] = field(default_factory=dict)  # by group
    fallbacks: list[int] = field(default_factory=list)
    # The members whose held-out rows count each machine at most once.
    judged: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._enough = FEW_RECORDS if self.history.schema.columns.records else FEW_ROWS
        # The groups with each set of sensors.
        self._pools: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for at, group in enumerate(self.groups.all):
            self._pools[group.sensors].append(at)
        self._large = {
            at for at, g in enumerate(self.groups.all) if g.value is not None and g.size >= self._enough
        }
        self._most = len(self._large) + sum(not self._is_alone(pool) for pool in self._pools.values())

    def train(self) -> MixedModel:
        self._check_room(0)
        for pool in self._pools.values():
            self._train_pool(pool)
        if not self.models:
            raise UserError(f"{self.history.name} has too few usable rows for any member. {self.notes[-1]}")
        schema, groups = self.history.schema, self.groups.all
        values = {
            value_key(value): member for at, member in self.member_of.items() if (value := groups[at].value)
        }
        streams = [(name, member) for at, member in self.member_of.items() for name in groups[at].streams]
        routes = Routes(
            values={} if schema.by_stream else values,
            streams=dict(streams[:MAX_STREAMS]),
            fallbacks=tuple(self.fallbacks),
        )
        facts: Facts = {
            "notes": list(self.notes),
            "judged": list(self.judged),
            "settings": self.training.model_dump(mode="json"),
        }
        return MixedModel(schema, self.models, routes, remember(schema, self.history.rows), facts)

    def _is_alone(self, pool: list[int]) -> bool:
        """Whether one member can be both a type's own and its sensors' fallback. A machine's own cannot."""
        return len(pool) == 1 and pool[0] in self._large and not self.history.schema.by_stream

    def _train_pool(self, pool: list[int]) -> None:
        """The members for the groups that have one set of sensors."""
        groups, first = self.groups.all, len(self.models)
        if self._is_alone(pool):
            fallback = self._fit_fallback(pool, str(groups[pool[0]].value))
        else:
            for at in filter(self._large.__contains__, pool):
                self._fit_own(at, pool)
            own = list(range(first, len(self.models)))
            self.judged += own
            fallback = self._fit_fallback(pool, self._fallback_name())
        if fallback is None:
            return
        self.fallbacks.append(fallback)
        self.judged += [fallback] * (fallback == first)
        rest = [at for at in pool if at not in self.member_of]
        self.member_of |= dict.fromkeys(rest, fallback)
        if rest and not self._is_alone(pool):
            name = quoted(self.models[fallback].manifest.name)
            self._note(
                f"Too little history for a member of their own, so {name} watches {self._named(rest)}."
            )

    def _fit_own(self, group: int, pool: list[int]) -> None:
        """Without events of its own, a group is better served by a member that has seen the others'."""
        name = str(self.groups.all[group].value)
        if self._has_events(pool) and not self._has_events([group]):
            return
        try:
            model = self._fit([group], name, one_machine=self.history.schema.by_stream)
        except UserError as error:
            self._note(f"{quoted(name)} gets no member of its own: {error}")
        else:
            self.member_of[group] = self._add(model)

    def _fit_fallback(self, pool: list[int], name: str) -> int | None:
        groups = self.groups.all
        if not groups[pool[0]].sensors:
            self._note(f"No member is for {self._named(pool)}: no row with a reading meets --where.")
            return None
        try:
            model = self._fit(pool, name, one_machine=False)
        except UserError as error:
            if sum(groups[at].size for at in pool) >= self._enough:
                raise UserError(f"Cannot train the member for {self._named(pool)}: {error}") from None
            self._note(f"No member is for {self._named(pool)}: {error}")
            return None
        return self._add(model)

    def _fit(self, groups: Sequence[int], name: str, *, one_machine: bool) -> Model:
        history = self.groups.history_of(
            groups, f"The history of {self._named(groups)}", one_machine=one_machine
        )
        sensors, rows = set(map(fold, history.schema.sensors)), history.rows
        kinds = tuple(
            f"{column}={kind}" for column, kind in self.training.kinds.items() if fold(column) in sensors
        )
        training, labelled = self.training.model_copy(update={"kind": kinds}), self._has_events(groups)
        self.say(
            f"Member {quoted(name)}: {counted(len(rows), 'row' if rows.tag is None else 'reading')} of "
            f"{counted(len(rows.names), 'stream')}, and {counted(len(sensors), 'sensor')}."
        )
        if rows.label is not None and not labelled:
            self._note(
                f"{quoted(name)} has no events to learn from, so it finds anomalies and does not warn ahead."
            )
            history = _without_labels(history)
            score = "auto" if training.score == "risk" else training.score
            training = training.model_copy(update={"horizon": None, "score": score})

        def progress(stage: str, done: int, steps: int) -> None:
            self.progress(stage, len(self.models), self._most)

        def say(note: str) -> None:
            if self._most <= DESCRIBED_IN_FULL:
                self.say(f"  {note}")

        review = None if self.review is None else self.review[self.groups.rows_of(groups)]
        model = train_on(
            history, training, self.autoencoder, member_aim(self.alerting, labelled), progress, say, review
        )
        # The file keeps the `seen` arrays once, for all members.
        arrays = {key: array for key, array in model.arrays.items() if not key.startswith("seen/")}
        return Model(model.manifest.model_copy(update={"name": name}), arrays)

    def _add(self, model: Model) -> int:
        self.models.append(model)
        sizes = [sum(array.nbytes for array in each.arrays.values()) for each in self.models]
        self._check_room(sum(sizes) + min(sizes) * (len(self._large) - len(sizes)))
        return len(self.models) - 1

    def _check_room(self, expected_bytes: int) -> None:
        """As early as it can be told, since so many members take long to train."""
        if self._most > MAX_MEMBERS or expected_bytes > MAX_MODEL_BYTES:
            raise UserError(
                f"--by {quoted(self.history.schema.columns.by)} would give {counted(self._most, 'member')}, and a "
                f"model holds at most {MAX_MEMBERS:,}, in {MAX_MODEL_BYTES >> 20} MiB; name a column with fewer values."
            )

    def _has_events(self, groups: Sequence[int]) -> bool:
        label = self.history.rows.label
        return label is not None and bool(label[self.groups.rows_of(groups)].any())

    def _fallback_name(self) -> str:
        taken = {str(group.value).casefold() for group in self.groups.all} | {
            m.manifest.name for m in self.models
        }
        names = (FALLBACK if number == 1 else f"(other {number})" for number in count(1))
        return next(name for name in names if name not in taken)

    def _named(self, groups: Sequence[int]) -> str:
        each = (self.groups.all[at] for at in groups)
        return listed([group.value or "".join(group.streams) for group in each])

    def _note(self, text: str) -> None:
        self.notes.append(text)
        self.say(text)


def _without_labels(history: History) -> History:
    columns = history.schema.columns.model_copy(update={"label": None, "cause": None})
    schema = history.schema.model_copy(update={"columns": columns})
    return replace(history, schema=schema, rows=replace(history.rows, label=None, cause=None))
