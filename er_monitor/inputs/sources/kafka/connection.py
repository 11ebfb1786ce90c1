"""Connect to Kafka within a time limit, and explain why a connection failed."""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, TypeVar

from kafka import KafkaConsumer, TopicPartition, errors

from er_monitor.errors import SourceUnavailable
from er_monitor.inputs.sources.kafka.library_internals import WRONG_CREDENTIALS, LogListener, new_network_client
from er_monitor.inputs.sources.kafka.settings import TIMEOUT_MS, TopicAddress
from er_monitor.inputs.sources.read_ahead import in_background

METADATA_MS = 3000
# The fallback for Kafka-compatible brokers whose answer to the newest ApiVersions request is malformed.
_OLDER_PROTOCOL = (2, 3)

Result = TypeVar("Result")


class AuthenticationFailed(SourceUnavailable):
    """The broker is reachable, but SASL authentication or the TLS handshake failed."""


class Connection:
    """The two consumers that read a topic. Close it after any error, since another poll could spin for ever.

    Attributes:
        fetcher: Fetches committed messages. It has no group, so it needs only the right to read the topic.
        offset_client: Looks up and commits offsets. It has its own socket, since a quota mutes the fetcher's, and it
            sees past open transactions.
        listener: Collects the failures and quotas that kafka-python only logs.
    """

    def __init__(self, address: TopicAddress, settings: Mapping[str, Any], group: str | None) -> None:
        self._address = address
        self._settings = dict(settings)
        self._clients: list[Any] = []
        self._consumers: list[KafkaConsumer] = []
        self.listener = LogListener()
        logging.getLogger("kafka").addHandler(self.listener)
        try:
            self.fetcher = self._connect(group_id=None, isolation_level="read_committed")
            self.offset_client = self._connect(group_id=group, isolation_level="read_uncommitted")
        except BaseException:
            self.close()
            raise

    def partitions(self) -> list[TopicPartition]:
        """Return the topic's partitions, from metadata that is at most `METADATA_MS` old."""
        topic, servers = self._address.topic, self._address.servers
        if not (numbers := self._call_with_timeout(lambda: self.offset_client.partitions_for_topic(topic))):
            raise SourceUnavailable(f"the topic {topic!r} does not exist at {servers}, or may not be read")
        return [TopicPartition(topic, number) for number in sorted(numbers)]

    def close(self) -> None:
        """Close all sockets and threads, including those of a consumer whose constructor failed."""
        logging.getLogger("kafka").removeHandler(self.listener)
        self._close_clients()

    def _close_clients(self) -> None:
        while self._consumers:
            with suppress(errors.KafkaError):
                self._consumers.pop().close(autocommit=False, timeout_ms=500)
        while self._clients:
            self._clients.pop().close()

    def _connect(self, **overrides: Any) -> KafkaConsumer:
        def client(**config: Any) -> Any:
            self._clients.append(new_network_client(**config))
            return self._clients[-1]

        def consumer() -> KafkaConsumer:
            created = KafkaConsumer(
                **self._settings | overrides,
                kafka_client=client,
                enable_auto_commit=False,
                allow_auto_create_topics=False,
                auto_offset_reset="none",
                fetch_max_wait_ms=100,
                metadata_max_age_ms=METADATA_MS,
                reconnect_backoff_max_ms=1000,
                metrics_enabled=False,
            )
            created.bootstrap()
            return created

        try:
            self._consumers.append(self._call_with_timeout(consumer))
        except SourceUnavailable:
            if self._settings["api_version"] or not self.listener.is_garbled or self._consumers:
                raise
            self._close_clients()
            self._settings["api_version"], self.listener.failure = _OLDER_PROTOCOL, None
            return self._connect(**overrides)
        self.listener.failure = None
        return self._consumers[-1]

    def _call_with_timeout(self, call: Callable[[], Result]) -> Result:
        """Run a blocking call with a time limit, and abandon it as soon as the broker refuses the connection."""
        future = in_background(call)
        deadline, listener = time.monotonic() + TIMEOUT_MS / 1000, self.listener
        while not (future.done() or listener.refusal or listener.is_garbled) and time.monotonic() < deadline:
            wait([future], 0.02)
        if future.done() and not isinstance(future.exception(), errors.KafkaTimeoutError):
            return future.result()
        start = f"Kafka at {self._address.servers} cannot be read"
        if listener.refusal:
            raise AuthenticationFailed(f"{start}: {listener.refusal}")
        if listener.was_cut_off_in_sasl:
            raise AuthenticationFailed(f"{start}: {WRONG_CREDENTIALS} (the broker hung up on them)")
        # The text of an outage's errors changes from try to try, and each new message would be logged.
        if not listener.failure or "refused" in str(listener.failure).lower():
            raise SourceUnavailable(f"{start}: there is no answer")
        raise SourceUnavailable(f"{start}: {listener.failure}; if the broker is up, check security_protocol")
