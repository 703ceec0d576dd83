"""Runs the Dockerfile's steps and the Compose services' commands without Docker, until an alert arrives.

    sudo .venv/bin/python -m tests.deploy.rehearse /usr/local/bin/python3.14

The argument is a Python 3.14 with pip that any user may run. The containers' paths move into a temporary
folder and their addresses to free ports on 127.0.0.1. Kafka is set up by the class that its image uses. The
detector and the plant run as the image's user, who can write only to the kernel cache and a /tmp of its own.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

from tests.support import deployment
from tests.support.apache_kafka import LIGHT, free_ports, jars
from tests.support.brokers import read, wait_for
from tests.support.deployment import ROOT, output_of, tool
from tests.support.metrics import get
from tests.support.prometheus import Prometheus

_PATHS = "/opt/stream-detector|/var/cache/stream-detector|/var/lib/kafka|/models|/etc/prometheus|/prometheus"
_PORTS = "9092", "9093", "19092", "9108", "9109", "9110", "9090"


class Rehearsal:
    def __init__(self, root, stack):
        self.root, self._stack, self.running = root, stack, {}
        self.ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))

    def moved(self, text):
        text = re.sub(rf"(?<![\w/])({_PATHS})\b", rf"{self.root}\1", text.replace("0.0.0.0", "127.0.0.1"))
        address = rf"(?:127\.0\.0\.1|kafka|detector|console|notify):({'|'.join(_PORTS)})\b"
        return re.sub(address, lambda found: f"127.0.0.1:{self.ports[found[1]]}", text)

    def variables(self, given):
        return {name: self.moved(value) for name, value in given.items()}

    def mount(self, service):
        for volume in service["volumes"]:
            target = Path(self.moved(volume["target"]))
            target.parent.mkdir(parents=True, exist_ok=True)
            if volume["type"] == "bind":
                copy(Path(volume["source"]), target)

    def start(self, name, command, **options):
        log = self._stack.enter_context((self.root / f"{name}.log").open("wb"))
        process = subprocess.Popen(list(map(self.moved, command)), stdout=log, stderr=log, **options)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        self.running[name] = process

    def wait_for(self, condition):
        def met():
            assert all(process.poll() is None for process in self.running.values()), self._logs()
            time.sleep(1)
            return condition()

        wait_for(met, timeout=1800, why=self._logs)

    def _logs(self):
        return "\n".join(f"{log.name}:\n{log.read_text()[-1500:]}" for log in self.root.glob("*.log"))


def copy(source, target):
    (shutil.copytree if source.is_dir() else shutil.copy)(source, target)


def build_image(rehearsal, python):
    """Returns the options with which to start a process as the image would."""
    build, image = deployment.dockerfile_stages()
    source, tmp = rehearsal.root / "source", rehearsal.root / "tmp"
    source.mkdir()
    for path in deployment.build_context():
        copy(ROOT / path, source / path)
    arguments = os.environ | deployment.variables_of(build, "ARG") | {"PYTHON": python}
    for instruction, text in build + image:
        if instruction == "RUN":
            step = re.sub("^python ", '"$PYTHON" ', rehearsal.moved(text))
            output_of("sh", "-c", step, cwd=source, env=arguments)
    shutil.rmtree(source)
    tmp.mkdir()
    tmp.chmod(0o1777)
    variables = rehearsal.variables(deployment.variables_of(image)) | {"HOME": "/", "TMPDIR": str(tmp)}
    variables["PATH"] = variables["PATH"].replace("$PATH", os.defpath)
    user, group = map(int, dict(image)["USER"].split(":"))
    return {"env": variables, "user": user, "group": group, "extra_groups": [], "cwd": "/"}


def start_kafka(rehearsal, service):
    java = shutil.which("java"), *LIGHT, "-cp", f"{jars()}/*"
    config = rehearsal.root / "kafka"
    config.mkdir()
    folders = ["-D", config / "none", "-M", config / "none", "-F", config]
    variables = rehearsal.variables(service["environment"])
    output_of(*java, "kafka.docker.KafkaDockerWrapper", "setup", *folders, env=variables)
    rehearsal.start("kafka", [*java, "kafka.Kafka", str(config / "server.properties")])


def rehearse(rehearsal, python):
    services, ports = deployment.compose_services(), rehearsal.ports
    as_image = build_image(rehearsal, python)
    install = Path(rehearsal.moved("/opt/stream-detector"))
    assert not [*install.glob("lib/*/site-packages/tensorflow"), *install.glob("lib/*/site-packages/sklearn")]
    print("Installed:", output_of("du", "-sh", install).split()[0])

    start_kafka(rehearsal, services["kafka"])
    rehearsal.wait_for(lambda: "Kafka Server started" in (rehearsal.root / "kafka.log").read_text())
    entrypoint = json.loads(dict(deployment.dockerfile_stages()[-1])["ENTRYPOINT"])
    rehearsal.mount(services["detector"])
    began = time.monotonic()
    for name in ("detector", "plant"):
        variables = as_image["env"] | rehearsal.variables(services[name].get("environment", {}))
        variables["STREAM_DETECTOR_METRICS_PORT"] = str(ports["9108"])
        rehearsal.start(name, entrypoint + services[name]["command"], **as_image | {"env": variables})

    rehearsal.mount(services["prometheus"])
    config = Path(rehearsal.moved("/etc/prometheus/prometheus.yml"))
    config.write_text(rehearsal.moved(config.read_text()))
    rehearsal.start("prometheus", [tool("prometheus"), *services["prometheus"]["command"]])

    rehearsal.wait_for(lambda: get(ports["9108"], "/readyz")[0] == 200)
    for name in ("detector", "prometheus"):
        output_of(*map(rehearsal.moved, services[name]["healthcheck"]["test"][1:]), **as_image)
    print(f"Healthy after {time.monotonic() - began:.0f} s")

    server = Prometheus(ports["9090"])
    firing = 'ALERTS{alertname="MachineAlert", alertstate="firing", kind="early_warning"}'
    rehearsal.wait_for(lambda: server.query(firing))
    print(f"Prometheus fires after {time.monotonic() - began:.0f} s:", server.query("ALERTS"))
    print("On the topic:", read(SimpleNamespace(brokers=f"127.0.0.1:{ports['9092']}"), "alerts")[0].value())
    rehearsal.running["detector"].terminate()
    assert rehearsal.running["detector"].wait(60) == 0
    print((rehearsal.root / "detector.log").read_text())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder).chmod(0o755)
        rehearse(Rehearsal(Path(folder), stack), sys.argv[1])
