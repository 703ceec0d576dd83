"""Who may use the console, and what it says when it cannot know."""

import base64
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from stream_detector.alerts import feed as feeds
from stream_detector.console.server import running_console
from stream_detector.errors import UserError
from stream_detector.settings.alerts import Serving
from stream_detector.settings.kafka import Connection
from stream_detector.settings.messages import MessageFormat
from stream_detector.settings.sources import validated
from tests.support.alerts import firing, publish, resolved, silent
from tests.support.brokers import wait_for

PASSWORD = "a long enough password"


class Client:
    def __init__(self, address, feed):
        self.address, self.feed = address, feed

    def ask(self, path="/", form=None, **headers):
        with closing(HTTPConnection(self.address.removeprefix("http://"), timeout=60)) as connection:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request("POST" if form else "GET", path, form, named)
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def mark(self, **headers):
        return self.ask("/episodes/a", "action=seen", **{"Origin": self.address, **headers})[0]

    @property
    def authors(self):
        return [note.author for note in self.feed.episodes.notes.values()]


@pytest.fixture
def console(embedded):
    embedded.create_topic("alerts")
    with ExitStack() as stack:

        def start(alerts=None, **options):
            publish(embedded, "alerts", [firing("a")] if alerts is None else alerts)
            feed = feeds.Feed(Connection(brokers=embedded.brokers), "alerts")
            address = stack.enter_context(
                running_console(feed, Serving(port=0, **options), "g", MessageFormat())
            )
            assert feed.loaded.wait(60)
            return Client(address, feed)

        yield start


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"host": "0.0.0.0"}, "needs --password or --trusted-proxy"),
        ({"host": "plant.example.com"}, "needs --password or --trusted-proxy"),
        ({"password": "short"}, "--password: .* at least 12"),
        ({"trusted_proxy": "0.0.0.0/0"}, "would trust everyone"),
        ({"console_url": "https://example.com/console"}, "leave out the path"),
    ],
)
def test_settings_that_would_let_anyone_in_are_refused(options, said):
    with pytest.raises(UserError, match=said):
        validated(Serving, options)


def test_other_sites_can_neither_read_pages_nor_send_forms(console):
    client = console(console_url="https://alerts.example.com")
    for host in ("other.example.com", "127.0.0.1.example.com", "[", ""):
        assert client.ask(Host=host)[0] == 400
    for origin in ("https://other.example.com", "null", "http://127.0.0.1:1", ""):
        assert client.mark(Origin=origin) == 403
    assert client.ask("/episodes/a", "action=seen")[0] == 403
    assert client.ask("/episodes/a?action=seen")[0] == 200
    assert client.ask("/episodes/a", "action=false&note=" + "x" * 3000, Origin=client.address)[0] == 400
    assert client.mark(Content_Length="100000") == 413
    assert client.authors == []
    assert (
        client.mark(Host="alerts.example.com", Origin="https://alerts.example.com", X_Forwarded_User="x")
        == 303
    )
    assert client.authors not in ([], ["x"])


def test_with_a_password_everything_needs_it_and_the_name_is_recorded(console):
    def basic(password):
        return "Basic " + base64.b64encode(f"Nachtschicht ü:{password}".encode()).decode()

    client = console(password=PASSWORD)
    assert {client.ask(path)[0] for path in ("/", "/history.csv", "/charts/a", "/nothing")} == {401}
    assert [client.mark(Authorization=given) for given in (basic("wrong"), "Basic é", basic(PASSWORD))] == [
        401,
        401,
        303,
    ]
    assert client.authors == ["Nachtschicht ü"]


def test_only_the_trusted_proxy_is_heard_and_it_names_the_user(console):
    client = console(trusted_proxy="127.0.0.1")
    assert (client.mark(X_Forwarded_User="day shift"), client.authors) == (303, ["day shift"])
    assert console([], trusted_proxy="127.0.0.2").ask(X_Forwarded_For="127.0.0.2")[0] == 403


def test_pages_are_shown_for_every_kind_of_episode_and_bad_addresses_are_explained(console):
    odd = [
        silent("s"), resolved("gone"), firing("r", stream=None, time=None), firing("a/b?c", time=7, expected_by=9),
        firing("far", time="9999-12-31T23:59:59Z", score=None, keep={"lot": None}),
        firing("f", kind="sensor_fault", sensors=[{"name": "flow", "value": None, "expected": None, "share": 1}]),
        firing("lost", source={"topic": "sensors", "partition": 0, "offset": 1}),
    ]  # fmt: skip
    client = console([*odd, *map(firing, range(60))])
    for name in ("s", "gone", "r", "a%2Fb%3Fc", "far", "f", "lost"):
        assert client.ask(f"/episodes/{name}")[0] == 200
        assert "There is no chart" in client.ask(f"/charts/{name}")[1]
    assert "pump-s" in client.ask()[1].partition("Not being watched")[2]
    assert "Page 2 of 2" in client.ask("/?page=99")[1]
    assert "1 episode<" in client.ask("/history?since=9000-01-01&machine=FAR")[1]
    assert "No episode matches" in client.ask("/history?until=2000-01-01")[1]
    assert len(client.ask("/history.csv")[1].splitlines()) == 68
    assert [client.ask(path)[0] for path in ("/history?since=soon", "/episodes/z", "/confirm/s")] == [
        400,
        404,
        404,
    ]


def test_a_lost_broker_does_not_look_like_a_quiet_plant(console, embedded, monkeypatch):
    monkeypatch.setattr(feeds, "_PROBE_SECONDS", 0.3)
    client = console([firing("a"), resolved("a")])
    wait_for(lambda: "No alert is open." in client.ask()[1])
    embedded.stop()
    wait_for(lambda: "Kafka does not answer" in client.ask()[1])
    assert "The state of the machines is not known" in client.ask()[1]
    assert client.mark() == 503
    embedded.start()
    publish(embedded, "alerts", [firing("b")])
    wait_for(lambda: client.feed.current and "1 alert open." in client.ask()[1])
