"""The short form of the fault test."""

import pytest

from tests.kafka.faults import run_faults


@pytest.mark.parametrize(
    ("delivery", "faults"),
    [
        ("at-least-once", ["join", "kill", "freeze", "terminate"]),
        ("exactly-once", ["kill", "restart_broker", "freeze"]),
    ],
)
@pytest.mark.timeout(600)
def test_faults_lose_no_alert_and_no_message(apache, tmp_path, delivery, faults):
    verdict = run_faults(apache, tmp_path, faults, delivery)
    assert verdict.holds(delivery), verdict


def test_fault_test_fails_with_restore_switched_off(apache, tmp_path):
    verdict = run_faults(apache, tmp_path, ["join", "terminate"], "at-least-once", restore=False)
    assert verdict.missing_alerts + verdict.wrong_alerts > 0
    assert verdict.wrong_scores > 0
