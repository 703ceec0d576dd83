"""The console as a person uses it, on a broker with a worker."""

import csv
import io
import re

from playwright.sync_api import expect

from tests.support.alerts import HOSTILE, escalated, publish, service, text_at
from tests.support.apache_kafka import free_ports
from tests.support.brokers import wait_for
from tests.support.workers import Plant, Rows

expect.set_options(timeout=60_000)


def test_every_action_works_and_outlasts_a_restart(browser, broker, tmp_path):
    [port], page, complaints, requests = free_ports(1), browser.new_page(), [], []
    address, log = f"http://127.0.0.1:{port}", tmp_path / "log"
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("dialog", complaints.append)
    page.on("request", lambda request: requests.append(request.url))

    def click(name):
        page.get_by_role("button", name=name, exact=True).click()

    def shows(text):
        expect(page.get_by_text(text).first).to_be_visible()

    def open_episode(stream):
        page.get_by_role("link", name="Open now").click()
        page.get_by_role("link", name=stream).click()

    with Plant(broker, tmp_path) as plant:
        worker = plant.thread(silent_after="never")
        plant.send(Rows(4, 200, [(stream, 150, 200) for stream in range(3)]).messages())
        plant.catch_up()
        command = ("console", "--brokers", broker.brokers, "--alert-topic", plant.alert_topic, "--port", port)
        with service(log, *command):
            page.goto(address)
            shows("3 alerts open.")
            page.get_by_role("button", name="Seen: m0").focus()
            publish(broker, plant.alert_topic, [escalated("x", stream=HOSTILE, kind="unfamiliar")])
            shows("4 alerts open, 1 critical.")  # with no reload, and the keyboard's place is kept
            expect(page.locator(".episode a").first).to_have_text(HOSTILE)
            page.keyboard.press("Enter")
            shows("Seen, by")

            open_episode("m0")
            expect(page.get_by_alt_text("s0: Actual against expected")).to_be_visible()
            expect(page.get_by_alt_text(re.compile("^Score: Fires above"))).to_be_visible()
            assert "approximate" not in page.content()
            click("4 hours")
            shows("Snoozed until")
            page.get_by_label("Why was it no fault?").fill(HOSTILE)
            page.keyboard.press("Enter")
            shows(HOSTILE)

            open_episode("m1")
            page.get_by_label("What was wrong?").fill("bent shaft")
            click("Real")
            shows("Real: bent shaft")
            click("Repaired…")
            shows("will forget this machine's normal levels")
            assert not plant.alerts(state="resolved")
            click("Yes, it is repaired")
            shows("the machine was reset")

            open_episode("m2")
            click("Retired…")
            click("Yes, it is retired")
            shows("the machine was retired")
            worker.stop()
            page.goto("about:blank")

        with service(log, *command) as process:
            page.goto(address)
            shows("2 alerts open, 1 critical.")
            click("End snooze")
            expect(page.get_by_text("Snoozed")).to_have_count(0)
            page.get_by_role("link", name="History").click()
            with page.expect_download() as download:
                click("Export CSV")
            exported = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
            assert {
                row["stream"]: (row["answer"], row["cause"], row["note"], row["reason"]) for row in exported
            } == {
                "m0": ("false", "", f"'{HOSTILE}", ""),
                "m1": ("real", "bent shaft", "", "reset"),
                "m2": ("", "", "", "retired"),
                f"'{HOSTILE}": ("", "", "", ""),
            }
            page.get_by_label("Machine").fill("M1")
            click("Search")
            shows("1 episode")
            shows("Repaired, by")
            page.goto("about:blank")
            if hasattr(broker, "admin"):  # the embedded broker cannot describe a group
                wait_for(lambda: "No worker is running" in text_at(address))
            assert "stream_detector_console_open_episodes 2.0" in process.metrics()
            process.terminate()
            assert process.wait(60) == 0
    assert complaints == []
    assert [url for url in requests if not url.startswith((address, "data:"))] == []
    assert "Traceback" not in log.read_text()
