"""`compare` tells a better model from a worse one, and says "neither" when the rows cannot."""

import json
from itertools import compress

import numpy as np
import polars as pl
import pytest

from stream_detector import train
from stream_detector.errors import UserError
from stream_detector.settings.files import FileFormat
from stream_detector.settings.models.evaluation import Judging
from stream_detector_training.comparing import wording
from stream_detector_training.comparing.compare import compare, compare_on_files
from stream_detector_training.comparing.planted import caught
from stream_detector_training.measures.intervals import paired_interval
from stream_detector_training.measures.wording import NOTHING
from tests.support.alerts import HOSTILE
from tests.support.histories import plus, quick, records
from tests.support.retraining import LEARNT, batch_of, fleet, lone, together, warning


def compared(old, new, frame, **judging):
    return compare_on_files(old, new, [frame], Judging(**judging), FileFormat(), None)


def times(model, factor):
    """The model with its threshold multiplied."""
    policy = model.manifest.policy
    return model.but(policy=policy.at(policy.threshold * factor, policy.release * factor))


def test_a_model_is_no_better_than_itself():
    rows, model = warning()
    found = compared(model, model, rows).as_json()
    assert (found["better"], found["old"]) == ("neither", found["new"])
    assert found["old"]["events"] == 24
    assert found["old"]["lone_alerts"] == 0


def test_a_model_that_misses_the_events_is_worse_whichever_way_round():
    rows, model = warning()
    found = compared(model, times(model, 1000), rows)
    assert (found.better, compared(times(model, 1000), model, rows).better) == ("old", "new")
    assert sum(alert.outcome == "right" for alert in found.lone_alerts(found.old)) >= 20
    assert found.lone_alerts(found.old)[0].sensor == "vibration"


def test_an_event_whose_row_came_late_counts_for_both_models():
    rows, model = warning()
    event = 2400 + rows["failed"][2400:].arg_true()[3]
    late = slice(event - 1, event + 2)
    uploaded = pl.concat([rows[: late.start], rows[late.stop : event + 90], rows[late], rows[event + 90 :]])
    intact, found = (compared(model, times(model, 1000), frame).as_json() for frame in (rows, uploaded))
    for side in ("old", "new"):
        assert (found[side]["events"], found[side]["warned"]) == (24, intact[side]["warned"])


def test_a_planted_fault_is_caught_alike_with_and_without_the_other_streams():
    machines, model = fleet()
    batch = batch_of(model, together(machines, 0, None))
    found = compare(model, model, lambda _: [batch[:5000], batch[5000:]], None)
    of_b = np.array([fault.stream == "b" for fault in found.faults])
    alone = caught(model, [batch], list(compress(found.faults, of_b)), found.old.rows)
    assert alone.tolist() == found.old.caught[of_b].tolist()
    assert 0 < alone.sum() < of_b.sum() < len(of_b)


def test_the_table_shows_how_early_each_model_warns():
    rows, model = warning()
    table = {line.name: line for line in wording.lines(compared(model, times(model, 1000), rows[:2800]))}
    assert table["Median lead time"].old.endswith(" min")
    assert table["Median lead time"].new == NOTHING


def test_rows_that_one_model_has_no_member_for_are_counted():
    rows = records(1200, share=0).drop("odd")
    pump = rows[:600].with_columns(type=pl.lit("pump"))
    fan = rows[600:].select(pl.all().name.prefix("fan_"), type=pl.lit("fan"))
    old, new = (train(data, records=True, by="type") for data in ([pump[:300], fan[:300]], pump[:300]))
    found = compared(old, new, pl.concat([pump[300:], fan[300:]], how="diagonal"))
    assert [found.as_json()[side]["rows_without_member"] for side in ("old", "new")] == [0, 300]
    assert "300 rows that no member of the new model fits" in wording.scope(found)


def test_two_events_and_a_few_rows_are_too_little_to_tell():
    rows, model = warning()
    assert compared(model, times(model, 1000), rows[:2800]).better == "neither"


def test_alerting_all_the_time_earns_nothing():
    rows, model = warning()
    assert compared(model, times(model, 1e-9), rows).better == "old"


@pytest.mark.parametrize("factor", [1000, 0.25])
def test_without_labels_neither_a_deaf_model_nor_a_noisy_one_wins(factor):
    rows, model = lone()
    found = compared(model, times(model, factor), rows)
    assert (found.better, found.deaf) == ("old", "new")


def test_without_labels_a_model_that_knows_the_changed_plant_wins():
    rows, old = lone()
    changed = plus(rows, "pressure", 12, LEARNT)
    new = quick(changed[LEARNT : 2 * LEARNT])
    found = compared(old, new, changed).as_json()
    assert (found["better"], found["rows_judged"]) == ("new", len(rows) - 2 * LEARNT)


def test_rows_that_either_model_was_trained_on_cannot_judge():
    rows, model = lone()
    with pytest.raises(UserError, match="With the old model: The model was trained on these rows"):
        compared(model, model, rows[:LEARNT])


def test_models_that_pair_no_rows_are_refused():
    with pytest.raises(UserError, match="differ in --stream"):
        compared(lone()[1], fleet()[1], lone()[0])


def test_records_are_compared_one_by_one():
    model = train(records(1500).drop("odd"), records=True)
    assert compared(model, times(model, 1000), records(1500, seed=1), label="odd").better == "old"


def test_the_paired_interval_rarely_excludes_zero_by_chance():
    rng = np.random.default_rng(0)
    for count in (3, 10, 100):
        drawn = [paired_interval(rng.choice([-1.0, 0, 1], count)) for _ in range(1000)]
        assert sum(low > 0 or high < 0 for low, high in drawn) < 60


def test_the_command_prints_json_and_writes_a_report_in_which_names_stay_text(cli, tmp_path):
    machines, model = fleet()
    rows = together([plus(machines[0], "temp", np.full(50, 20), 2000), *machines[1:]], LEARNT, 4000)
    rows.with_columns(pl.col("machine").replace("a", HOSTILE)).write_csv(tmp_path / "later.csv")
    model.save(tmp_path / "old.model")
    times(model, 1000).save(tmp_path / "new.model")
    arguments = "compare", "old.model", "new.model", "later.csv"
    found = json.loads(cli(*arguments, "--json", "--report", "both.html", cwd=tmp_path).stdout)
    assert (found["better"], found["old"]["model"], found["new"]["alerts"]) == ("old", model.id, 0)
    assert HOSTILE in [alert["stream"] for alert in found["old"]["each_lone_alert"]]
    page = (tmp_path / "both.html").read_text()
    assert "The old model is better." in page
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page
