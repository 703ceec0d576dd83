import json
from itertools import islice

import numpy as np
import polars as pl
import pytest

from stream_detector.demo.feed import feed
from stream_detector.demo.plant import PUMPS, history
from stream_detector.demo.pump import DAY, FAULTS, SENSORS
from stream_detector.kafka.client.shutdown import Shutdown
from stream_detector.settings.kafka import Connection
from tests.support.brokers import read


@pytest.fixture(scope="module")
def plant():
    return history(14, seed=5)


def test_seed_fixes_the_run_however_long_it_goes_on(plant):
    assert history(2, seed=5).equals(plant[: 2 * DAY * PUMPS])
    assert not history(2, seed=6).equals(plant[: 2 * DAY * PUMPS])


def test_every_pump_has_one_row_a_minute(plant):
    assert plant.select(pl.col("time").diff().over("pump").dt.total_minutes())[
        "time"
    ].drop_nulls().unique().to_list() == [1]


def test_failure_is_the_first_row_at_which_a_pump_stands_still(plant):
    stops = ((pl.col("speed_rpm") == 0) & (pl.col("speed_rpm").shift(fill_value=1) > 0)).over("pump")
    assert plant.filter(stops).equals(plant.filter(failure=1))
    assert set(plant.filter(stops)["cause"]) == set(FAULTS)


@pytest.mark.parametrize(("cause", "least", "most"), [("worn bearing", 1, 3), ("power cut", -0.2, 0.2)])
def test_wear_shows_before_a_failure_and_a_power_cut_does_not(plant, cause, least, most):
    excess = pl.col("vibration_mms") - 1.8 * (pl.col("speed_rpm") / 2950) ** 2
    rise = plant.with_columns(rise=(excess.shift(1) - excess.shift(200)).over("pump")).filter(cause=cause)[
        "rise"
    ]
    assert least < rise.mean() < most


def test_load_moves_the_sensors_together(plant):
    running = plant.filter(pl.col("speed_rpm") > 0).select(*SENSORS).to_numpy()
    assert (np.abs(np.corrcoef(running.T)[0]) > 0.5).all()


def test_feed_keys_readings_by_pump_and_gives_no_failure_away(embedded, plant):
    embedded.create_topic("plant", 1)
    sent = pl.concat(
        islice(feed(Connection(brokers=embedded.brokers), "plant", [plant[:600]], 6000, Shutdown()), 2)
    )
    messages = read(embedded, "plant")
    assert (
        [message.key().decode() for message in messages]
        == sent["pump"].to_list()
        == plant["pump"][:120].to_list()
    )
    assert json.loads(messages[0].value()) == {
        "time": "2026-03-01T00:00:00Z",
        **plant.select(*SENSORS).row(0, named=True),
    }


def test_feed_ends_when_asked_without_waiting_for_the_next_minute(embedded, plant):
    shutdown = Shutdown()
    lots = feed(Connection(brokers=embedded.brokers), "slow", [plant[:600]], 0.001, shutdown)
    assert len(next(lots)) == PUMPS
    shutdown.request()
    assert list(lots) == []


def test_simulate_writes_a_history_with_the_cause_of_each_failure(cli, tmp_path):
    cli("simulate", "--out", tmp_path / "plant.csv", "--days", "1")
    rows = pl.read_csv(tmp_path / "plant.csv")
    assert (rows.columns, len(rows)) == (["time", "pump", *SENSORS, "failure", "cause"], DAY * PUMPS)
    assert rows["cause"].is_not_null().to_list() == (rows["failure"] == 1).to_list()


def test_simulate_needs_a_destination(cli):
    assert "Give either --out" in cli("simulate", ok=False).stderr
