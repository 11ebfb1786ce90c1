"""Real servers on loopback, for tests and benchmarks."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

from tests.helpers import fetch, free_port, program, require, wait_for

SASL_USER, SASL_PASSWORD = "monitor", "not-for-logs"


@contextmanager
def running(log, *command):
    with (
        log.open("a") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


class ApacheKafka:
    """One KRaft node, with a plain listener and one for SASL over TLS."""

    def __init__(self, folder):
        libs = require(os.environ.get("ER_MONITOR_TEST_KAFKA_LIBS"), "Apache Kafka (ER_MONITOR_TEST_KAFKA_LIBS)")
        self._java = [
            program("java"),
            "-Xmx768m",
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-cp",
            f"{libs}/*",
        ]
        self._folder, self._config, self.certificate = (
            folder,
            folder / "server.properties",
            folder / "broker.pem",
        )
        self.port, secure, controller = free_port(), free_port(), free_port()
        self.address, self.secure_address = f"127.0.0.1:{self.port}", f"127.0.0.1:{secure}"
        keytool = [
            program("keytool"),
            "-keystore",
            folder / "keys.p12",
            "-storepass",
            "changeit",
            "-alias",
            "broker",
        ]
        self._run(
            *keytool,
            "-genkeypair",
            "-keyalg",
            "RSA",
            "-dname",
            "CN=broker",
            "-ext",
            "san=ip:127.0.0.1",
            "-ext",
            "bc:c",
            "-ext",
            "ku=digitalSignature,keyCertSign",
        )
        self._run(*keytool, "-exportcert", "-rfc", "-file", self.certificate)
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{SASL_USER}="{SASL_PASSWORD}";'
        self._config.write_text(f"""
            node.id=1
            process.roles=broker,controller
            controller.quorum.bootstrap.servers=127.0.0.1:{controller}
            controller.listener.names=CONTROLLER
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL
            listeners=PLAINTEXT://{self.address},SASL_SSL://{self.secure_address},CONTROLLER://127.0.0.1:{controller}
            listener.name.sasl_ssl.plain.sasl.jaas.config={login}
            sasl.enabled.mechanisms=PLAIN
            ssl.keystore.location={folder}/keys.p12
            ssl.keystore.password=changeit
            log.dirs={folder}/data
            auto.create.topics.enable=false
            broker.session.timeout.ms=3000
            broker.heartbeat.interval.ms=500
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            transaction.state.log.replication.factor=1
            transaction.state.log.num.partitions=1
            transaction.state.log.min.isr=1
        """)
        self._run(
            *self._java,
            "kafka.tools.StorageTool",
            "format",
            "--standalone",
            "-t",
            "ZXItbW9uaXRvci10ZXN0cw",
            "-c",
            self._config,
        )

    @staticmethod
    def _run(*command):
        subprocess.run(list(map(str, command)), check=True, capture_output=True)

    def start(self):
        with (self._folder / "broker.log").open("a") as log:
            self._process = subprocess.Popen([*self._java, "kafka.Kafka", self._config], stdout=log, stderr=log)
        wait_for(self._listening)

    def _listening(self):
        assert self._process.poll() is None, (self._folder / "broker.log").read_text()[-3000:]
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def kill(self):
        self._process.kill()
        self._process.wait()


class Topic:
    """A new topic, written through librdkafka."""

    def __init__(self, address, partitions=1, create=True):
        from confluent_kafka.admin import AdminClient

        self.address, self.name = address, f"decisions-{os.urandom(4).hex()}"
        self.url = f"kafka://{address}/{self.name}"
        self.admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
        if create:
            self.create(partitions)

    def create(self, partitions=1):
        from confluent_kafka.admin import NewTopic

        self.admin.create_topics([NewTopic(self.name, partitions, 1)])[self.name].result(60)

    def producer(self, **settings):
        from confluent_kafka import Producer

        return Producer({"bootstrap.servers": self.address, "log_level": 0, "enable.idempotence": True} | settings)

    def send(self, messages, partition=0, producer=None, **settings):
        producer = producer or self.producer(**settings)
        for count, message in enumerate(messages, 1):
            producer.produce(
                self.name, json.dumps(message) if isinstance(message, dict) else message, partition=partition
            )
            if count % 50_000 == 0:
                producer.flush(60)
        assert producer.flush(60) == 0


@contextmanager
def prometheus(folder, config):
    """Yields a function that asks its HTTP API."""
    (folder / "prometheus.yml").write_text(json.dumps(config))
    url = f"http://127.0.0.1:{free_port()}"
    flags = {
        "config.file": folder / "prometheus.yml",
        "storage.tsdb.path": folder / "tsdb",
        "storage.tsdb.retention.time": "100y",
        "web.listen-address": url.removeprefix("http://"),
        "rules.alert.resend-delay": "1s",
    }

    def ask(endpoint, **parameters):
        status, text = fetch(f"{url}/api/v1/{endpoint}?{urlencode(parameters)}")
        assert status == 200, text
        return json.loads(text)["data"]

    with running(folder / "prometheus.log", program("prometheus"), *(f"--{k}={v}" for k, v in flags.items())):
        wait_for(lambda: fetch(f"{url}/-/ready")[0] == 200)
        yield ask
