"""Starts Apache Kafka from its Maven artifacts: one node or three, on 127.0.0.1 alone."""

import fcntl
import os
import secrets
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

VERSION = "4.3.1"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>"""
LIGHT = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
"""Quick to start and easy on the machine. Benchmarks pass FAST."""
FAST = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")
OAUTH_MODULE = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"

# Each process begins elsewhere, and goes on in order, so that it never hands out a port twice.
_PORTS = islice(cycle(range(12_000, 32_000)), secrets.randbelow(20_000), None)


def available():
    return bool(shutil.which("java") and shutil.which("mvn"))


def jars():
    """The folder of Kafka's jars, fetched once into the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "stream-detector" / f"kafka-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "jars").exists():
            (folder / "pom.xml").write_text(POM)
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            _run("mvn", "-B", "-q", goal, "-DoutputDirectory=draft", cwd=folder)
            (folder / "draft").rename(folder / "jars")
    return folder / "jars"


def free_ports(count):
    """Below the ports that the system gives to clients, one of which could take it before the server starts."""
    return list(islice(filter(_is_free, _PORTS), count))


def _is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def _run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"


def new_cluster_id():
    return "A" + secrets.token_urlsafe(16)[1:]  # a leading dash would read as a flag


class ApacheKafka:
    """Use it in a `with`. `stop` and `start` restart it on the same ports with the same data.

    With `secure` it also listens for SASL_SSL at `secure_brokers`, for clients that have `login`.
    """

    def __init__(self, folder, *, secure=False, jvm=LIGHT, settings=None, cluster_id=None, ports=None):
        self.folder = Path(folder)
        self._java = ["java", *jvm, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{jars()}/*"]
        self._process, self._alone, self.nodes = None, not cluster_id, [self]
        plain, controller, tls = (f"127.0.0.1:{port}" for port in ports or free_ports(3))
        self.brokers, self.secure_brokers, self._controller = plain, tls, f"CONTROLLER://{controller}"
        listeners = f"PLAINTEXT://{plain}" + (f",SASL_SSL://{tls}" if secure else "")
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},{self._controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.heartbeat.interval.ms": 500,
            "controlled.shutdown.enable": "false",  # there is no other broker to hand over to
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.cleaner.backoff.ms": 2000,
            "num.network.threads": 2,
            "num.io.threads": 2,
            **(self._secure() if secure else {}),
            **(settings or {}),
        }
        self._properties = self.folder / "server.properties"
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        cluster = cluster_id or new_cluster_id()
        _run(*self._java, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", self._properties)

    def _secure(self):
        store, certificate = self.folder / "broker.p12", self.folder / "broker.pem"
        password, store_password = secrets.token_hex(8), secrets.token_hex(8)
        keytool = ("keytool", "-keystore", store, "-storepass", store_password, "-alias", "broker")
        _run(*keytool, "-genkeypair", "-keyalg", "EC", "-dname", "CN=broker", "-ext", "SAN=IP:127.0.0.1")
        _run(*keytool, "-exportcert", "-rfc", "-file", certificate)
        self.login = {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(certificate),
            "sasl.mechanism": "PLAIN",
            "sasl.username": "detector",
            "sasl.password": password,
        }
        module = "org.apache.kafka.common.security.plain.PlainLoginModule"
        return {
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": store,
            "ssl.keystore.password": store_password,
            "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
            # Kafka's own validator for tests, which takes any unsigned token that has a subject and has not expired.
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": f"{OAUTH_MODULE} required;",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{module} required user_detector="{password}";',
        }

    def start(self):
        """Returns when it answers."""
        if self._process and self._alone:
            self._fence_last_run()
        log = self.folder / "server.log"
        with log.open("ab") as output:
            command = [*self._java, "kafka.Kafka", str(self._properties)]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 240
        admin = self.admin()
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if admin.list_topics(timeout=1).brokers:
                    return
            except KafkaException:
                continue
            time.sleep(0.2)
        self.stop(kill=True)
        raise AssertionError(f"Kafka did not start:\n{log.read_text()[-3000:]}")

    def _fence_last_run(self):
        """Run the controller alone until it has noticed that the broker is gone, as a cluster's would.

        A broker that is back sooner coordinates transactions while its partitions lose their leader. Kafka
        then skips their commit and abort markers, which leaves readers blocked or shows them aborted messages.
        """
        alone = {
            "process.roles": "controller",
            "listeners": self._controller,
            "advertised.listeners": self._controller,
            "broker.session.timeout.ms": 600,
        }
        verbose = "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.controller=info"
        command = ["java", verbose, *self._java[1:], "kafka.Kafka", str(self._properties)]
        for key, value in alone.items():
            command += ["--override", f"{key}={value}"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as controller:
            fenced = any("Fencing broker" in line for line in controller.stderr)
            time.sleep(0.3)
            controller.terminate()
            controller.communicate()
        assert fenced, "Kafka's controller did not start."

    def stop(self, *, kill=False):
        if self._process:
            self._process.kill() if kill else self._process.terminate()
            self._process.wait()

    def admin(self):
        """Keep a reference to it while its calls are under way."""
        quick = {"log_level": 0, "reconnect.backoff.max.ms": 200}
        return AdminClient({"bootstrap.servers": self.brokers, **quick})

    def create_topic(self, name, partitions=1, config=None):
        admin = self.admin()
        admin.create_topics([NewTopic(name, partitions, len(self.nodes), config=config or {})])[name].result()
        while admin.list_topics(name, timeout=60).topics[name].error:
            time.sleep(0.05)

    def await_replicas(self):
        """Until every replica of every partition is in sync."""
        admin, deadline = self.admin(), time.monotonic() + 240
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                topics = admin.list_topics(timeout=5).topics.values()
                if all(
                    len(each.isrs) == len(each.replicas)
                    for topic in topics
                    for each in topic.partitions.values()
                ):
                    return
            time.sleep(0.3)
        raise AssertionError("Kafka's replicas did not catch up.")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(kill=True)


class Cluster(ApacheKafka):
    """Three nodes, each a broker and a controller. As on a stock cluster, a new topic has one replica by default."""

    def __init__(self, folder):
        self.folder, cluster_id, ports = Path(folder), new_cluster_id(), free_ports(9)
        voters = ",".join(f"{node + 1}@127.0.0.1:{ports[3 * node + 1]}" for node in range(3))
        settings = {
            "controller.quorum.voters": voters,
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.replication.factor": 3,
            "transaction.state.log.min.isr": 2,
            "min.insync.replicas": 2,
            "controlled.shutdown.enable": "true",
            "broker.session.timeout.ms": 4000,
            "leader.imbalance.check.interval.seconds": 10,
        }

        def new_node(node):
            (folder := self.folder / f"node-{node + 1}").mkdir()
            own = settings | {"node.id": node + 1}
            return ApacheKafka(
                folder, settings=own, cluster_id=cluster_id, ports=ports[3 * node : 3 * node + 3]
            )

        with ThreadPoolExecutor() as pool:
            self.nodes = list(pool.map(new_node, range(3)))
        self.brokers = ",".join(node.brokers for node in self.nodes)

    def start(self):
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(ApacheKafka.start, self.nodes))
            admin = self.admin()
            while len(admin.list_topics(timeout=60).brokers) < 3:
                time.sleep(0.2)
        except BaseException:
            self.stop(kill=True)
            raise

    def stop(self, *, kill=False):
        for node in self.nodes:
            node.stop(kill=kill)
