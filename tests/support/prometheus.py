"""A real Prometheus on 127.0.0.1 with the project's own files, and a stand-in for Alertmanager."""

import json
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import yaml

from tests.support.apache_kafka import free_ports
from tests.support.brokers import wait_for
from tests.support.deployment import DEPLOY, tool
from tests.support.metrics import get


class Prometheus:
    def __init__(self, port):
        self.port = port

    def ask(self, path, **parameters):
        status, text = get(self.port, f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, f"{parameters}: {text}"
        return json.loads(text)["data"]

    def query(self, expression):
        """Each series' labels and value."""
        return [
            (found["metric"], float(found["value"][1]))
            for found in self.ask("query", query=expression)["result"]
        ]

    def rules(self):
        return {rule["name"]: rule for group in self.ask("rules")["groups"] for rule in group["rules"]}


@contextmanager
def prometheus(folder, worker_port, notify_port, alertmanager_port):
    """Only the addresses and the pace differ from what is deployed."""
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "2s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    ports = {"stream-detector": worker_port, "stream-detector-notify": notify_port}  # no console runs here
    config["scrape_configs"] = [job for job in config["scrape_configs"] if job["job_name"] in ports]
    for job in config["scrape_configs"]:
        job["static_configs"][0]["targets"] = [f"127.0.0.1:{ports[job['job_name']]}"]
    config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [
        f"127.0.0.1:{alertmanager_port}"
    ]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    [port], log = free_ports(1), folder / "prometheus.log"
    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--rules.alert.resend-delay=1s"
    command = [tool("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"]
    with log.open("wb") as output, subprocess.Popen(command, cwd=folder, stderr=output) as process:
        try:
            wait_for(lambda: get(port, "/-/ready")[0] == 200, why=log.read_text)
            yield Prometheus(port)
        finally:
            process.kill()


@contextmanager
def alertmanager():
    """Gives its port, and a list that fills with the alerts posted to it."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1], received
        finally:
            server.shutdown()
