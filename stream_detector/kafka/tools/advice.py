"""Looks for options under which a topic's messages fit a model, by trying them."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl
from confluent_kafka import Message

from stream_detector.errors import UserError
from stream_detector.inputs.cells.names import fold, to_text
from stream_detector.inputs.cells.numbers import to_readings
from stream_detector.inputs.cells.times import FIRST_EPOCH, to_ticks
from stream_detector.inputs.files.choices import Options, quiet_log
from stream_detector.inputs.messages.documents import dotted, loosely, wrappers
from stream_detector.inputs.messages.mapping.plan import Plan
from stream_detector.inputs.messages.survey import Survey
from stream_detector.kafka.client.fetch import by_partition
from stream_detector.kafka.tools.examine import Findings, examine
from stream_detector.model.model import Bundle
from stream_detector.settings.base import TICKS
from stream_detector.settings.messages import MessageFormat

_SAMPLE_BYTES = 300_000
_FEWEST = 10  # messages
_TRIED = 8  # fields, for each option
_COMPARED = 100  # names
_ALIKE = 0.75
_STEADY = 0.75  # of the rows; a field that is in fewer belongs to only some machines
_NO_VALUE = re.compile(r"quality|status|(^|\.)(q|seq)$")
_MACHINE = re.compile(  # in a field's own name, or in that of the object whose id it is
    r"(stream|machine|asset|equipment|device|host|publisher|station|serial|node)[^.]*(\.\w*(id|name))?$"
)


def advise(model: Bundle, given: MessageFormat, messages: list[Message], found: Findings) -> Options:
    """Options to add, with which these messages are usable and fit better than `found` says; or none.

    For each field that may be the time, we add whichever other option helps most, until none helps.
    """
    if found.fits or not messages:
        return {}
    sizes = np.cumsum([len(message.value() or b"") for message in messages])
    sample = messages[: max(int(sizes.searchsorted(_SAMPLE_BYTES)), _FEWEST)]

    def tried(options: Options, some: list[Message] = sample) -> Findings:
        try:
            return examine(model, _with(given, options), some)
        except UserError:  # such as --tag-from for a model that cannot assemble rows
            return Findings([], False, 0, 0, False)

    with quiet_log():
        lacking = found.sensors < len(model.schema.sensors) or 2 * found.messages < len(messages)
        candidates, results = list(_candidates(model, given, sample, lacking)), []
        others = [candidate for candidate in candidates if "time_from" not in candidate]
        for start in [{}, *(candidate for candidate in candidates if "time_from" in candidate)]:
            results.append(_improved(start, others, tried))
            if results[-1][0].fits:
                break
        chosen = max(results, key=lambda result: result[0].merit)[1]
        result = tried(chosen, messages) if chosen else found
    if "stream_from" in chosen and found.usable and "Note" in dict(result.lines):
        return {}  # other streams would not come at the model's rate either
    return chosen if result.usable and result.merit > found.merit else {}


def _improved(
    chosen: Options, candidates: list[Options], tried: Callable[[Options], Findings]
) -> tuple[Findings, Options]:
    best = tried(chosen)
    while not best.fits:
        trials = [(tried(step := _joined(chosen, candidate)), step) for candidate in candidates]
        result, step = max(trials, key=lambda trial: trial[0].merit, default=(best, chosen))
        if result.merit <= best.merit:
            break
        best, chosen = result, step
    for name in list(chosen):  # a later option may have made an earlier one needless
        if tried(fewer := {key: chosen[key] for key in chosen if key != name}).merit >= best.merit:
            chosen = fewer
    return best, chosen


def _with(given: MessageFormat, options: Options) -> MessageFormat:
    return given.model_copy(update=_joined({"field": given.field}, options))


def _joined(first: Options, second: Options) -> Options:
    fields = first.get("field", {}) | second.get("field", {})
    return first | second | ({"field": fields} if fields else {})


def _candidates(
    model: Bundle, given: MessageFormat, sample: list[Message], lacking: bool
) -> Iterator[Options]:
    """What the fields' names and values suggest. Of two that do equally well, the first is taken.

    Other fields are offered for sensors only if some are `lacking`: a reading out of its range may be a real fault.
    """
    schema, plan = model.schema, Plan(model.schema, given)
    cells = _cells(given, sample)
    ticks = {name: to_ticks(column, "date", schema.file_format) for name, column in cells.items()}
    times = [name for name in cells if np.median(ticks[name]) >= FIRST_EPOCH * TICKS]
    others = {name: column for name, column in cells.items() if name not in times}
    numbers = [name for name, column in others.items() if to_readings(column, "point", "").count()]
    possible_values = [name for name in numbers if not _NO_VALUE.search(fold(name))][:_TRIED]
    values = {name: column.unique(maintain_order=True).head(500).to_list() for name, column in others.items()}
    tags = [name for name in others if any(plan.split_tag(text)[0] >= 0 for text in values[name])]

    renamed = _renamed(schema.sensors, plan, numbers, values) if lacking else {}
    yield from [{"field": renamed}] * bool(renamed)
    split = {name: plan.split_tag(dotted(wrappers(tuple(name.split(".")))[-1])) for name in numbers}
    found = {name: schema.sensors[sensor] for name, (sensor, _) in split.items() if sensor >= 0}
    steady = [name for name in found if len(cells[name]) > _STEADY * max(map(len, cells.values()))]
    homes = {split[name][1] for name in found}
    if len(homes) > 1 and not steady:
        return  # the machine is in the fields' names, and any option would mix machines
    if lacking and len(homes) > 1:
        yield from ({"rows_from": home} for home in sorted(homes - {""})[:_TRIED])
        yield from ({"field": {found[name]: name}} for name in steady[: 4 * _TRIED])
    for tag in tags or [name for name in others if set(values[name]) & set(renamed.values())]:
        for value in [{}, *({"value_from": name} for name in possible_values)]:
            yield {"tag_from": tag, **value}
    yield from ({"value_from": name} for name in possible_values if tags)
    yield from [{"tag_from": "none"}] * plan.one_tag
    for name in numbers[:_TRIED] if schema.time_kind == "counter" else times[:_TRIED] or ["kafka"]:
        yield {"time_from": (name,)}
    ids = [
        name for name in others if name not in tags and not others[name].str.contains(r"^-?\d+\.\d+$").any()
    ]
    own = [name for name in ids if _same(schema.columns.stream or "", name)]
    likely = [name for name in ids if _MACHINE.search(fold(name))]
    rest = sorted(ids, key=lambda name: name in numbers)[:_TRIED]
    for name in dict.fromkeys([*own, *["tag-prefix"] * bool(tags), *likely[:_TRIED], "key", "topic", *rest]):
        yield {"stream_from": (name,)}


def _cells(given: MessageFormat, sample: list[Message]) -> dict[str, pl.Series]:
    """The text that each field holds, by the field's path."""
    plain = {"field": {}, "stream_from": ("topic",), "time_from": ("kafka",)}
    survey, cells = Survey(given.model_copy(update=plain)), dict[str, list[pl.Series]]()
    for partition, group in by_partition(sample).items():
        frame = survey.read(partition, group)[0]
        for column, field in survey.columns.items():
            name = field if field in (".key", ".topic", ".kafka", ".none") else field.removeprefix(".")
            cells.setdefault(name, []).append(to_text(frame[column]).drop_nulls())
    return {name: texts for name, parts in cells.items() if len(texts := pl.concat(parts))}


def _same(name: str, path: str) -> bool:
    return loosely(name) in (loosely(path), loosely(path.rpartition(".")[2]))


def _renamed(
    sensors: Sequence[str], plan: Plan, numbers: list[str], texts: dict[str, list[str]]
) -> dict[str, str]:
    """For each sensor that nothing is named as, the field or tag with the likest name, if it is like enough."""
    names = [*numbers, *(text for name, own in texts.items() if name not in numbers for text in own)]
    owners = {name: plan.split_tag(name)[0] for name in names}
    spare = [name for name, sensor in owners.items() if sensor < 0][:_COMPARED]
    absent = [sensor for index, sensor in enumerate(sensors) if index not in owners.values()][:_COMPARED]
    renamed: dict[str, str] = {}
    for likeness, sensor, name in sorted(
        ((_likeness(s, n), s, n) for s in absent for n in spare), reverse=True
    ):
        if likeness > _ALIKE and sensor not in renamed and name not in renamed.values():
            renamed[sensor] = name
    return dict(sorted(renamed.items()))


def _likeness(sensor: str, path: str) -> float:
    """From 0 to 1, and 1 more if the end of the path shortens or lengthens the name."""
    wanted, parts = loosely(sensor), [loosely(part) for part in path.split(".")[-2:] if len(part) > 2]
    cut = any(wanted.startswith(part) or part.startswith(wanted) for part in parts)
    return cut + max((difflib.SequenceMatcher(None, wanted, part).ratio() for part in parts), default=0)
