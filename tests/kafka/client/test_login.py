"""OAuth against Apache Kafka. Amazon's signer is a stand-in, so nothing here has met MSK."""

import base64
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from stream_detector.errors import UserError
from stream_detector.kafka.client.clients import reach
from stream_detector.kafka.worker.start import Job
from stream_detector.settings.kafka import Connection, Running
from stream_detector.settings.messages import MessageFormat
from tests.support.workers import Rows, ThreadWorker, by_id

ROWS = Rows(3, 250, faults=[(0, 150, 200)])
LIFETIME = 3  # seconds


def unsigned_token():
    parts = {"alg": "none"}, {"sub": "detector", "iat": int(time.time()), "exp": int(time.time()) + LIFETIME}
    return "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    )


@pytest.fixture
def oidc(apache):
    """The properties of a client that gets its tokens from an identity provider on loopback."""

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'detector:hunter2').decode()}"
            self.send_response(200 if known else 401)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": unsigned_token()} if known else {}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": apache.login["ssl.ca.location"],
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": f"http://127.0.0.1:{server.server_port}/token",
            "sasl.oauthbearer.client.id": "detector",
            "sasl.oauthbearer.client.secret": "hunter2",
        }
        server.shutdown()


def assert_works_past_a_tokens_life(plant, **login):
    connection = Connection(brokers=plant.broker.secure_brokers, **login)
    running = Running(topic=plant.topic, group=plant.group, alert_topic=plant.alert_topic)
    plant.workers.append(worker := ThreadWorker(Job(plant.path, connection, running, MessageFormat())))
    worker.wait_until_ready()
    time.sleep(LIFETIME)
    plant.send(ROWS.messages())
    plant.catch_up()
    worker.stop()
    assert by_id(plant.alerts()) == ROWS.alerts(plant.model)


def sign_with(monkeypatch, generate):
    signer = SimpleNamespace(MSKAuthTokenProvider=SimpleNamespace(generate_auth_token=generate))
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", signer)


def test_worker_signs_in_with_oauth(apache, oidc, plant_on):
    assert_works_past_a_tokens_life(plant_on(apache), kafka=oidc)


def test_wrong_client_secret_is_named_and_not_shown(apache, oidc):
    properties = oidc | {"sasl.oauthbearer.client.secret": "hunter3"}
    with pytest.raises(UserError, match=r"sasl\.oauthbearer") as refusal:
        reach(Connection(brokers=apache.secure_brokers, kafka=properties))
    assert "hunter3" not in str(refusal.value)


def test_worker_signs_in_with_the_tokens_of_amazons_signer(apache, plant_on, monkeypatch):
    regions = []
    sign_with(
        monkeypatch,
        lambda region: regions.append(region) or (unsigned_token(), 1000 * (time.time() + LIFETIME)),
    )
    trust = {"ssl.ca.location": apache.login["ssl.ca.location"]}
    assert_works_past_a_tokens_life(plant_on(apache), kafka=trust, msk_iam="eu-west-1")
    assert set(regions) == {"eu-west-1"}


@pytest.mark.parametrize(
    ("login", "words"),
    [
        (
            {"kafka": {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}},
            "needs a source of tokens",
        ),
        ({"kafka": {"security.protocol": "SASL_SSL", "sasl.mechanism": "AWS_MSK_IAM"}}, "--msk-iam REGION"),
        ({"kafka": {"security.protocol": "SASL_SSL", "sasl.mechanism": "GSSAPI"}}, "Kerberos"),
        ({"msk_iam": "eu-west-1"}, "AWS credentials"),
    ],
)
def test_login_that_cannot_work_says_why(embedded, monkeypatch, login, words):
    sign_with(monkeypatch, lambda _: None.access_key)
    with pytest.raises(UserError, match=words):
        reach(Connection(brokers=embedded.brokers, **login))
