"""The command, in a process of its own."""

import os
import re
import signal

import pytest

from tests.support.brokers import wait_for
from tests.support.workers import QUICK_GROUP, Rows, by_id

ROWS = Rows(6, 400, faults=[(0, 150, 200), (3, 170, 300), (4, 330, 400)])


def test_run_publishes_the_alerts_of_a_backtest_and_stops_cleanly_without_training_libraries(plant):
    plant.send(ROWS.messages())
    worker = plant.process(program=("-X", "importtime", "-m", "stream_detector"))
    plant.catch_up()
    expected = ROWS.alerts(plant.model)
    assert len(expected) >= 5
    assert worker.metric("alerts_total") == len(expected)
    assert worker.metric("rows_total") == len(ROWS.streams)
    assert worker.stop() == 0
    assert by_id(plant.alerts()) == expected
    imported = set(re.findall(r"^import time:.*\| +(\w+)", worker.log(), re.MULTILINE))
    assert "confluent_kafka" in imported
    assert not imported & {
        "tensorflow",
        "keras",
        "sklearn",
        "pandas",
        "matplotlib",
        "stream_detector_training",
    }
    assert "WARNING" not in worker.log()


def test_worker_runs_over_sasl_ssl_and_shows_no_secret(apache, plant_on):
    plant = plant_on(apache)
    plant.send(ROWS.messages())
    worker = plant.process(brokers=apache.secure_brokers, kafka=apache.login)
    plant.catch_up()
    assert worker.stop() == 0
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)
    assert apache.login["sasl.password"] not in worker.log()


def test_wrong_password_is_one_clear_sentence_that_does_not_show_it(apache, plant_on, cli):
    login = apache.login | {"sasl.password": "not-the-password"}
    variable = {"STREAM_DETECTOR_KAFKA": "\n".join(f"{key}={value}" for key, value in login.items())}
    arguments = plant_on(apache).arguments(apache.secure_brokers)
    done = cli(*arguments, "--metrics-port=0", "--workers=2", env=variable, ok=False)
    assert re.fullmatch(
        r"Error: Kafka at .* refused the login .*sasl\.password\.", done.stderr.splitlines()[-1]
    )
    assert "not-the-password" not in done.stdout + done.stderr


@pytest.mark.parametrize("flag", ["--alert-topic", "--score-topic", "--dead-letter-topic"])
def test_output_that_is_also_an_input_is_refused(embedded, plant_on, cli, flag):
    plant = plant_on(embedded)
    assert (
        f'"{plant.topic}" is both an input and' in cli(*plant.arguments(), flag, plant.topic, ok=False).stderr
    )


def test_supervisor_serves_its_workers_as_one_and_replaces_one_that_dies(plant):
    team = plant.process("--workers=2", kafka=QUICK_GROUP)
    wait_for(lambda: team.metric("ready") == 2, why=team.log)
    plant.send(ROWS.messages(0, 180))
    plant.catch_up()
    assert team.metric("rows_total") == 6 * 180
    os.kill(int(re.search(r"Worker 1 is process (\d+)", team.log())[1]), signal.SIGKILL)
    plant.send(ROWS.messages(180))
    plant.catch_up()
    wait_for(lambda: team.metric("ready", worker="1"), why=team.log)
    assert team.stop() == 0
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)
    assert team.log().count("Stopped.") == 2


def test_killed_supervisor_leaves_no_worker_behind(embedded, plant_on):
    team = plant_on(embedded).process("--workers=2")
    wait_for(lambda: team.log().count("reads group") == 2, why=team.log)
    team.close()
    wait_for(lambda: team.log().count("Stopped.") == 2, why=team.log)


@pytest.mark.parametrize(("damage", "words"), [(None, "Cannot read the model"), (-9, "is a damaged model")])
def test_unusable_model_is_one_clear_sentence(embedded, plant_on, cli, damage, words):
    plant = plant_on(embedded)
    plant.path.write_bytes(plant.model.to_bytes()[:damage]) if damage else plant.path.unlink()
    assert words in cli(*plant.arguments(), "--metrics-port=0", ok=False).stderr.splitlines()[-1]
