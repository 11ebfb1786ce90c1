"""Real servers on loopback, for tests and benchmarks."""

import json
import os
import socket
import subprocess
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlencode

from tests.helpers import fetch, free_port, program, require, wait_for

SASL_USER, SASL_PASSWORD = "monitor", "not-for-logs"
GUEST = "guest"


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
    """One KRaft node, with a plain listener, one for SASL over TLS, and one for mutual TLS.

    All may do anything but the user `GUEST`, who has only the rights that a test grants.
    """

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
        self.port, secure, mutual, controller = (free_port() for _ in range(4))
        self.mutual_address, self.client_key = f"127.0.0.1:{mutual}", folder / "client.pem"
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
        self._export_key()
        modules = "org.apache.kafka.common.security"
        users = " ".join(f'user_{name}="{SASL_PASSWORD}"' for name in (SASL_USER, GUEST))
        # Without a provider's keys, the broker takes any token that is well-formed and has not expired.
        any_token = f'{modules}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address},SSL://{self.mutual_address}"
        self._config.write_text(f"""
            node.id=1
            process.roles=broker,controller
            controller.quorum.bootstrap.servers=127.0.0.1:{controller}
            controller.listener.names=CONTROLLER
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
            listeners={listeners},CONTROLLER://127.0.0.1:{controller}
            listener.name.sasl_ssl.plain.sasl.jaas.config={modules}.plain.PlainLoginModule required {users};
            listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;
            listener.name.sasl_ssl.oauthbearer.sasl.jaas.config={any_token}
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
            listener.name.ssl.ssl.client.auth=required
            ssl.truststore.type=PEM
            ssl.truststore.location={self.certificate}
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS;User:{SASL_USER};User:CN=broker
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
            "--add-scram",
            f"SCRAM-SHA-512=[name={SASL_USER},password={SASL_PASSWORD}]",
            "-t",
            "ZXItbW9uaXRvci10ZXN0cw",
            "-c",
            self._config,
        )

    def _export_key(self):
        """The broker trusts its own certificate, so its key serves a client too."""
        from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, pkcs12

        key = pkcs12.load_pkcs12((self._folder / "keys.p12").read_bytes(), b"changeit").key
        self.client_key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))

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

    def set_quota(self, client_id, bytes_a_second):
        """Neither client has a call for this, so the request is sent as it is."""
        from kafka import KafkaAdminClient
        from kafka.protocol.admin.client_quotas import AlterClientQuotasRequest

        entry = [("client-id", client_id)], [("consumer_byte_rate", float(bytes_a_second), False)]

        async def send():
            return await admin._manager.send(AlterClientQuotasRequest(entries=[entry], validate_only=False))

        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            assert admin._manager.run(send).entries[0].error_code == 0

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
def json_service(answer):
    """Yields the URL of a stand-in for a web service. `answer(path, headers, body)` gives a status and an object."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, found = answer(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(found).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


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
