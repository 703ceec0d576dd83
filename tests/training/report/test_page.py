import base64
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from stream_detector_training.report.closeups import explain
from stream_detector_training.report.page import render
from stream_detector_training.report.tradeoff import sweep
from tests.support.backtests import SENSORS, evaluated, history, with_more
from tests.support.models import CENTRE, make_model

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

ODD = (
    "<img src=x onerror=alert(1)>",
    r"$\frac{$ {{7*7}}",
    '温度 & "co"',
    "</style><script>alert(2)</script>",
)
FITTING = {
    "loss": {"training": [0.9, 0.5], "validation": [0.8, 0.6]},
    "pca_sweep": {
        "components": [1, 2],
        "explained_variance": [0.5, 0.8],
        "average_precision": [0.1, 0.3],
        "chosen": 2,
    },
}


def page_of(model, *data, **options):
    return render(*evaluated(model, *data, **options), "m.model", ["rows.csv"])


def charts_of(html):
    return [
        ElementTree.fromstring(base64.b64decode(data))
        for data in re.findall(r"svg\+xml;base64,([^\"]+)", html)
    ]


def test_report_opens_offline_with_every_chart_and_names_stay_text(browser, cli, tmp_path):
    with_more(make_model(ODD, horizon=20, stream="machine", label="failed"), **FITTING).save(
        tmp_path / "<b>.model"
    )
    machines = [*ODD, "$x^$", "bell\a", "7"]
    pl.concat(history(machine=name, sensors=ODD, seed=i) for i, name in enumerate(machines)).write_csv(
        tmp_path / "rows.csv"
    )
    done = cli("evaluate", "<b>.model", "rows.csv", "--report", "report.html", cwd=tmp_path)
    assert done.stderr == "Wrote report.html.\n"

    page, trouble, requests = browser.new_context(offline=True).new_page(), [], []
    for kind in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(kind, lambda event: trouble.append(event))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())

    assert trouble == []
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.inner_text("h1").startswith("Warned of 7 of 14 events")
    assert page.locator("#measures h3, #model h3").all_inner_texts() == [
        "Events warned of against false alarms", "Lead times", "Precision and recall",
        "Precision and recall against the threshold", "PCA sweep", "Training loss",
    ]  # fmt: skip
    assert page.locator("#scores img").count() == 7
    assert page.locator("#alerts h3").first.inner_text() == ODD[1]
    assert set(ODD) <= set(page.locator("#streams bdi").all_inner_texts())
    assert page.inner_text(".eyebrow") == "<b>.model on rows.csv"
    assert page.locator("script").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert "$x^$" in "".join(charts_of(page.content())[0].itertext())
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


ROWS = history()
LONG = ROWS.unpivot(SENSORS, index=["time", "machine", "failed"], variable_name="tag")
SHAPES = {
    "no labels": ({}, ROWS.drop("failed"), "Raised 2 alerts"),
    "no alerts": ({"horizon": 20}, history(faults=()), "it never alerted"),
    "one row": ({"horizon": 20}, ROWS[310], "no row on which to alert"),
    "lasting events": ({}, history(events=range(295, 330)), "Detected 1 of 1 event"),
    "a huge value": ({}, ROWS.with_columns(s0=ROWS["s0"].scatter([500, 501], 1e308)), "False alarm"),
    "no time": ({"horizon": 20, "time_kind": "none"}, ROWS.drop("time"), "rows ahead"),
    "records": ({"records": True, "time_kind": "none", "keep": "time"}, ROWS, "Range in training"),
    "one tag a row": ({"horizon": 20, "tag": "tag", "value": "value"}, LONG, "Warned of 1 of 2 events"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_report_is_written_for_every_shape_of_history(shape):
    options, rows, said = SHAPES[shape]
    html = page_of(make_model(stream="machine", label="failed", **options), rows)
    assert said in html
    assert charts_of(html)
    assert not re.search(r"\b(nan|inf|None)\b", re.sub(r'src="[^"]*"', "", html))


def test_one_row_dated_2099_does_not_squash_the_time_axis():
    rows = ROWS.with_columns(ROWS["time"].scatter(600, ROWS["time"][0].replace(year=2099)))
    labels = "".join(charts_of(page_of(make_model(stream="machine"), rows))[0].itertext()).split()
    assert "00:10" in labels


def test_size_is_bounded_for_a_large_fleet():
    rows = history(
        200_000, faults=[(i, i + 5) for i in range(180, 200_000, 200)], events=range(190, 200_000, 100)
    )
    html = page_of(
        make_model(horizon=20, stream="machine", label="failed"),
        rows.with_columns(machine=pl.int_range(200_000) // 200),
    )
    assert "of 1,000 streams" in html
    assert "The first 500 events" in html
    assert len(html) < 1_500_000


def test_closeup_shows_the_values_that_were_read_and_what_the_alert_expected():
    rows = pl.concat([history(machine="b", faults=(), seed=1), ROWS])
    summary, batches = evaluated(
        make_model(horizon=20, stream="machine", label="failed"), rows[:1500], rows[1500:]
    )
    start = summary.outcome.start[0]
    actual, expected = explain(summary.test, np.arange(start - 20, start + 1), batches)
    assert actual == pytest.approx(rows.select(SENSORS).to_numpy()[start - 20 : start + 1], abs=1e-4)
    assert actual[-1, 1] > CENTRE + 20
    worst = summary.test.alert_at(start).sensors[0]
    assert expected[-1, SENSORS.index(worst.name)] == pytest.approx(worst.expected, abs=1e-3)


def test_sweep_holds_the_models_own_point_and_lower_thresholds_cost_false_alarms():
    model = make_model(horizon=20, stream="machine", label="failed")
    settings = sweep(evaluated(model, ROWS)[0])
    assert (model.manifest.policy.threshold, 1, 1) in settings
    assert settings[-1].false_alarms > 1 >= settings[0].false_alarms


def test_failed_evaluation_leaves_an_earlier_report_alone(cli, tmp_path):
    make_model().save(tmp_path / "m.model")
    (tmp_path / "report.html").write_text("earlier")
    cli("evaluate", "m.model", "absent.csv", "--report", "report.html", cwd=tmp_path, ok=False)
    assert (tmp_path / "report.html").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2
