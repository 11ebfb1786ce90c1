"""Kafka that is secured, or rationed."""

import json
import logging
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import closing

import pytest
from confluent_kafka.admin import AclBinding
from kafka.errors import KafkaConnectionError, KafkaTimeoutError, RequestTimedOutError
from kafka.net.transport import KafkaSSLTransport

from er_monitor import InputError, audit
from er_monitor.inputs.sources.kafka import settings as client
from er_monitor.inputs.sources.kafka.connection import Connection
from er_monitor.inputs.sources.kafka.library_internals import LogListener
from er_monitor.inputs.sources.kafka.settings import TopicAddress, client_settings
from tests.helpers import links, wait_for
from tests.servers import GUEST, SASL_PASSWORD, SASL_USER, Topic, json_service


@pytest.fixture(scope="module")
def filled(apache_kafka):
    (topic := Topic(apache_kafka.address)).send([{"left": "a", "right": "b", "score": 1}])
    return topic


def sasl(broker, mechanism="PLAIN", user=SASL_USER, password=SASL_PASSWORD):
    settings = {"security_protocol": "SASL_SSL", "sasl_mechanism": mechanism, "ssl_cafile": str(broker.certificate)}
    return settings | {"sasl_plain_username": user, "sasl_plain_password": password}


def config(file, settings):
    return file("config.toml", "[kafka]\n" + "".join(f"{name} = {json.dumps(v)}\n" for name, v in settings.items()))


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_password_works_and_a_wrong_one_is_named_but_never_shown(
    apache_kafka, filled, cli, file, monkeypatch, mechanism
):
    arguments = f"kafka://{apache_kafka.secure_address}/{filled.name}", "--config"
    for password, status in ((SASL_PASSWORD, 0), (f"{SASL_PASSWORD}-wrong", 2)):
        monkeypatch.setenv("ER_MONITOR_KAFKA_SASL_PLAIN_PASSWORD", password)
        result = cli("replay", *arguments, config(file, sasl(apache_kafka, mechanism, password="overruled")))
        assert (result.status, "SASL authentication failed" in result.err) == (status, bool(status)), result.err
        assert SASL_PASSWORD not in result.out + result.err


def test_a_wrong_password_ends_a_watch_with_its_cause(apache_kafka, filled, watch, file):
    settings = config(file, sasl(apache_kafka, password="wrong"))
    watcher = watch(f"kafka://{apache_kafka.secure_address}/{filled.name}", "--config", settings)
    assert watcher.process.wait(60) == 2
    assert "SASL authentication failed" in watcher.log


def test_a_wrong_password_is_named_even_if_the_reason_is_lost_with_the_connection(apache_kafka, filled, monkeypatch):
    receive = KafkaSSLTransport._sock_recv

    def late(transport):
        data, error = receive(transport)
        return data, KafkaConnectionError("socket disconnected") if b"Invalid username" in data else error

    monkeypatch.setattr(KafkaSSLTransport, "_sock_recv", late)
    with pytest.raises(InputError, match=r"SASL authentication failed.*hung up"):
        audit(f"kafka://{apache_kafka.secure_address}/{filled.name}", kafka=sasl(apache_kafka, password="wrong"))


@pytest.mark.parametrize("late", [RequestTimedOutError(), KafkaTimeoutError(), KafkaConnectionError("timed out")])
def test_a_last_try_that_runs_out_of_time_hides_no_earlier_cause(late):
    listener, cause = LogListener(), KafkaConnectionError("socket disconnected")
    for failure, kept in ((late, late), (cause, cause), (late, cause)):
        listener.emit(
            logging.makeLogRecord({"msg": "Bootstrap connection to %s failed: %s", "args": ("node", failure)})
        )
        assert listener.failure is kept


def test_mutual_tls_works_and_each_missing_half_is_named(apache_kafka, filled):
    url, certificate = f"kafka://{apache_kafka.mutual_address}/{filled.name}", str(apache_kafka.certificate)
    trust = {"security_protocol": "SSL", "ssl_cafile": certificate}
    own = {"security_protocol": "SSL", "ssl_certfile": certificate, "ssl_keyfile": str(apache_kafka.client_key)}
    assert audit(url, kafka=trust | own).position == 1
    threads = threading.active_count()
    for settings, words in ((own, "TLS failed.*CERTIFICATE_VERIFY_FAILED"), (trust, "TLS failed.*ALERT")):
        with pytest.raises(InputError, match=words):
            audit(url, kafka=settings)
    wait_for(lambda: threading.active_count() <= threads)


def test_oauthbearer_gets_its_token_from_the_provider(apache_kafka, filled):
    def provider(_, headers, body):
        if headers["Authorization"] != f"Basic {b64encode(b'me:a%26b').decode()}":
            return 401, {"error": "invalid_client"}
        assert body == b"grant_type=client_credentials&scope=kafka"
        parts = {"alg": "none"}, {"sub": SASL_USER, "iat": int(time.time()) - 5, "exp": int(time.time()) + 600}
        token = "".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)
        return 200, {"access_token": token, "expires_in": 600}

    url = f"kafka://{apache_kafka.secure_address}/{filled.name}"
    with json_service(provider) as address:
        settings = sasl(apache_kafka, "OAUTHBEARER") | {"sasl_oauth_token_url": address, "sasl_oauth_scope": "kafka"}
        settings |= {"sasl_oauth_client_id": "me", "sasl_oauth_extensions": "pool=one"}
        assert audit(url, kafka=settings | {"sasl_oauth_client_secret": "a&b"}).position == 1
        with pytest.raises(InputError, match=r"authentication failed.*gave no token.*401"):
            audit(url, kafka=settings | {"sasl_oauth_client_secret": "wrong"})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"sasl_mechanism": "GSSAPI"}, "GSSAPI needs .* pip install gssapi"),
        ({"sasl_mechanism": "aws_msk_iam"}, "AWS_MSK_IAM needs .* pip install botocore"),
        ({"sasl_mechanism": "OAUTHBEARER"}, "OAUTHBEARER needs the Kafka settings sasl_oauth_token_url"),
        ({"sasl_mechanism": "PLAIN", "sasl_plain_username": "me"}, "needs the Kafka settings sasl_plain_password"),
        ({}, "needs the Kafka setting sasl_mechanism"),
        ({"security_protocol": "TLS"}, "must be one of"),
        ({"schema_registry_url": "https://me:secret@127.0.0.1"}, "hold no credentials$"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(monkeypatch, settings, words):
    monkeypatch.setattr(client, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=words):
        client_settings(TopicAddress("127.0.0.1:1", "t"), {"security_protocol": "SASL_SSL"} | settings)


def test_the_variables_of_a_kubernetes_service_are_no_settings_but_a_misspelling_is_refused(monkeypatch):
    address = TopicAddress("127.0.0.1:1", "t")
    before = client_settings(address, {})
    for name in ("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_TLS", "PORT", "PORT_9092_TCP_ADDR", "BOOTSTRAP_PORT"):
        monkeypatch.setenv(f"ER_MONITOR_KAFKA_{name}", "1")
    assert client_settings(address, {}) == before
    monkeypatch.setenv("ER_MONITOR_KAFKA_SASL_PASSWORD", "1")
    with pytest.raises(InputError, match="'sasl_password' is no Kafka setting"):
        client_settings(address, {})


def test_the_protocol_is_agreed_with_the_broker(filled):
    address = TopicAddress.parse(filled.url)
    with closing(Connection(address, client_settings(address, {}), None)) as connection:
        assert connection.fetcher.config["api_version"] >= (4,)


def test_the_right_to_read_the_topic_is_enough(apache_kafka, watch, file):
    topic, settings = Topic(apache_kafka.address), sasl(apache_kafka, user=GUEST)
    url = f"kafka://{apache_kafka.secure_address}/{topic.name}"
    topic.send(links("a-b"))

    def grant(operation):
        rule = AclBinding("topic", topic.name, "literal", f"User:{GUEST}", "*", operation, "allow")
        topic.admin.create_acls([rule])[rule].result(60)

    grant("describe")
    watcher = watch(url, "--config", config(file, settings))
    wait_for(lambda: "grant this user Read" in watcher.log)
    grant("read")
    watcher.wait_for('er_notices{code="commit_refused"}', 1)
    topic.send(links("b-c"))
    assert watcher.summary_at(2)["verdict"] == "ok"
    assert audit(url, kafka=settings).position == 2


def test_a_quota_is_a_notice_and_no_outage(apache_kafka, watch, file):
    topic = Topic(apache_kafka.address)
    apache_kafka.set_quota(topic.name, 20_000)
    topic.send([{"left": f"a{n}", "right": f"b{n}", "score": 1, "padding": "x" * 900} for n in range(400)])
    watcher = watch(topic.url, "--config", config(file, {"client_id": topic.name}))
    watcher.wait_for('er_notices{code="source_throttled"}', 1)
    topic.send(links("a-b"))
    apache_kafka.set_quota(topic.name, 10**9)
    watcher.wait_for("er_events_total", 401)
    assert "trying again" not in watcher.log
