"""Compares what the workers published with what one engine for each stream makes of the same rows."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import polars as pl

from stream_detector.engine.engine import Engine
from stream_detector.inputs.files.reader import read_frame
from tests.support.brokers import read
from tests.support.workers import open_episodes, published


@dataclass
class Verdict:
    messages: int
    alerts: int  # those of an uninterrupted run
    missing_alerts: int
    wrong_alerts: int
    repeated_alerts: int
    open_episodes: int  # after every stream was retired
    unaccounted_messages: int  # their results are on neither the score topic nor the dead-letter topic
    wrong_scores: int
    repeated_messages: int
    cold_starts: int

    def holds(self, delivery):
        repeats = self.repeated_alerts + self.repeated_messages if delivery == "exactly-once" else 0
        faults = self.missing_alerts + self.wrong_alerts + self.unaccounted_messages + self.wrong_scores
        return self.alerts > 0 and faults + repeats + self.open_episodes + self.cold_starts == 0


def judge(plant, load, models, deleted):
    sources = {source: row for source, row in load.sources.items() if source not in deleted}
    expected, scores = _uninterrupted(load.rows, _model_of_each_row(plant, sources, models), models)
    found = plant.alerts()
    scored = [alert for alert in found if alert["kind"] != "silent"]
    contents = [{name: value for name, value in alert.items() if name != "source"} for alert in scored]
    wrong = [alert for alert in contents if expected.get(alert["id"]) != alert]
    missing = [expected[id_] for id_ in expected.keys() - {alert["id"] for alert in found}]
    (plant.folder / "differences.json").write_text(json.dumps({"wrong": wrong, "missing": missing}, indent=1))

    seen, wrong_scores, repeats = Counter(), 0, 0
    for row in plant.read(plant.score_topic):
        if (number := load.sources[row["source"]["partition"], row["source"]["offset"]]) is None:
            continue
        result = _result(row)
        if result in scores[number]:
            seen[number, result] += 1
        elif all(result[0] != threshold for threshold, *_ in scores[number]):
            repeats += 1  # scored with one model but not committed, and so scored again with the next
        else:
            wrong_scores += 1
    for message in read(plant.broker, plant.dead_letter_topic):
        headers = dict(message.headers())
        source = int(headers["partition"]), int(headers["offset"])
        number = load.sources[source]
        seen[source] += 1
        wrong_scores += number is not None and all(status != "no_values" for *_, status in scores[number])
    due = {(number, result) for number, results in scores.items() for result in results}
    due |= {source for source, number in sources.items() if number is None}
    return Verdict(
        messages=len(sources),
        alerts=len(expected),
        missing_alerts=len(missing),
        wrong_alerts=len(wrong),
        repeated_alerts=len(found) - len({alert["id"] for alert in found}),
        open_episodes=len(open_episodes(found)),
        unaccounted_messages=len(due - seen.keys()),
        wrong_scores=wrong_scores,
        repeated_messages=seen.total() - len(seen) + repeats,
        cold_starts=sum(worker.log().count("Cold start") for worker in plant.workers),
    )


def _result(row):
    return *(row[name] and np.float32(row[name]) for name in ("threshold", "score")), row["status"]


def _model_of_each_row(plant, sources, models):
    """A partition takes a new model at any row it likes. The broker's record of the commits says at which."""
    numbers, starts = {model.id: number for number, model in enumerate(models)}, defaultdict(dict)
    for commit in read(plant.broker, "__consumer_offsets"):
        key, value = commit.key(), commit.value() or b""
        if plant.topic.encode() in key and (at := value.find(b'{"format":')) >= 0:
            checkpoint, _ = json.JSONDecoder().raw_decode(value[at:].decode("latin-1"))
            starts[int.from_bytes(key[-4:])].setdefault(numbers[checkpoint["model_id"]], checkpoint["start"])
    return {
        row: max(number for number, start in starts[partition].items() if start <= offset)
        for (partition, offset), row in sources.items()
        if row is not None
    }


def _uninterrupted(rows, model_of, models):
    """The alerts by id, and each row's results. A row that waits for an earlier one has two."""
    table, batches = pl.DataFrame(rows, infer_schema_length=None), {}
    alerts, scores, streams = [], defaultdict(list), defaultdict(list)
    for number in sorted(model_of):
        streams[rows[number]["machine"]].append(number)
    for name, numbers in streams.items():
        engine, current = Engine(models[0]), 0
        for wanted, run in [
            *((key, list(run)) for key, run in groupby(numbers, model_of.get)),
            (len(models) - 1, []),
        ]:
            for model in models[current + 1 : wanted + 1]:
                alerts += engine.swap(model)
            current, sensors = wanted, engine.model.schema.sensors
            if sensors not in batches:
                batches[sensors] = replace(
                    read_frame(table, engine.model.schema), position=np.arange(len(rows))
                )
            results = engine.process(batches[sensors][np.array(run, np.int64)])
            alerts += results.alerts
            for part in (results, *results.released):
                for number, row in zip(part.batch.position.tolist(), part.frame().to_dicts(), strict=True):
                    scores[number].append(_result(row))
        alerts += engine.retire([name])
    return published(alerts), scores
