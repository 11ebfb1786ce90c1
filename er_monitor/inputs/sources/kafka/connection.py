"""Connect to Kafka within a time limit, and find out why when that fails."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Thread
from traceback import walk_tb
from typing import Any, TypeVar

from kafka import KafkaConsumer, TopicPartition, errors

from er_monitor.errors import SourceUnavailable
from er_monitor.inputs.sources.kafka.client import TIMEOUT_MS, Address

METADATA_MS = 3000
# For a look-alike whose answer to the newest ApiVersions request is malformed. It has all that is needed here.
_OLDER_PROTOCOL = (2, 3)
_REFUSALS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError)
_WRONG_CREDENTIALS = "SASL authentication failed; check the mechanism, user name and password"

Result = TypeVar("Result")


class Refused(SourceUnavailable):
    """The broker is there, and it or we will not accept the other's credentials."""


class Overheard(logging.Handler):
    """What kafka-python tells only its log: why a connection failed, and that a quota holds it back."""

    def __init__(self) -> None:
        super().__init__()
        self.failure: BaseException | None = None
        self.throttled_until = float("-inf")

    def emit(self, record: logging.LogRecord) -> None:
        """Keep what matters of a log record."""
        text, details = str(record.msg), record.args if isinstance(record.args, tuple) else ()
        if "throttled by broker" in text and isinstance(milliseconds := details[-1], int):
            self.throttled_until = max(self.throttled_until, time.monotonic() + milliseconds / 1000)
        elif text.startswith("Bootstrap connection to"):
            failure = next((each for each in details if isinstance(each, BaseException)), None)
            # The last try has only what is left of the time limit, so its running out must not hide an earlier cause.
            if not (self.failure and re.search("timed ?out|timeout", repr(failure), re.IGNORECASE)):
                self.failure = failure

    @property
    def refusal(self) -> str:
        """The failure in words, if trying again cannot mend it."""
        if isinstance(self.failure, _REFUSALS):
            return f"{_WRONG_CREDENTIALS} ({self.failure})"
        if re.search("CERTIFICATE_VERIFY_FAILED|_ALERT_|WRONG_VERSION_NUMBER", str(self.failure)):
            return f"TLS failed; check security_protocol and the ssl_ settings ({self.failure})"
        return ""

    @property
    def was_cut_off_in_sasl(self) -> bool:
        """A broker hangs up on a wrong password. If that comes with its reason, kafka-python drops the reason."""
        frames = walk_tb(self.failure.__traceback__) if self.failure else ()
        in_sasl = any(frame.f_code.co_name == "_sasl_authenticate" for frame, _ in frames)
        return in_sasl and "disconnected" in str(self.failure)

    @property
    def is_garbled(self) -> bool:
        """Whether the broker answered in a form that could not be decoded."""
        return isinstance(self.failure, errors.KafkaProtocolError)


class Connection:
    """Two consumers. After any error both are closed, since the next poll could spin for ever.

    The `reader` only fetches. It has no group, so it needs no right but to read the topic. The `clerk` asks for offsets
    and commits them. It has a socket of its own, as a quota mutes the one that fetches, and it sees past an open
    transaction.
    """

    def __init__(self, address: Address, settings: Mapping[str, Any], group: str | None) -> None:
        self._address, self._settings = address, dict(settings)
        self._clients: list[Any] = []
        self._consumers: list[KafkaConsumer] = []
        self.heard = Overheard()
        logging.getLogger("kafka").addHandler(self.heard)
        try:
            self.reader = self._connect(group_id=None, isolation_level="read_committed")
            self.clerk = self._connect(group_id=group, isolation_level="read_uncommitted")
        except BaseException:
            self.close()
            raise

    def partitions(self) -> list[TopicPartition]:
        """The topic's partitions, as they were a few seconds ago at most."""
        topic, servers = self._address.topic, self._address.servers
        if not (numbers := self._in_time(lambda: self.clerk.partitions_for_topic(topic))):
            raise SourceUnavailable(f"the topic {topic!r} does not exist at {servers}, or may not be read")
        return [TopicPartition(topic, number) for number in sorted(numbers)]

    def close(self) -> None:
        """End the sockets and threads, also those of a consumer that never came to be."""
        logging.getLogger("kafka").removeHandler(self.heard)
        self._close_clients()

    def _close_clients(self) -> None:
        while self._consumers:
            with suppress(errors.KafkaError):
                self._consumers.pop().close(autocommit=False, timeout_ms=500)
        while self._clients:
            self._clients.pop().close()

    def _connect(self, **own: Any) -> KafkaConsumer:
        def client(**config: Any) -> Any:
            self._clients.append(KafkaConsumer.DEFAULT_CONFIG["kafka_client"](**config))
            return self._clients[-1]

        def consumer() -> KafkaConsumer:
            made = KafkaConsumer(
                **self._settings | own,
                kafka_client=client,
                enable_auto_commit=False,
                allow_auto_create_topics=False,
                auto_offset_reset="none",
                fetch_max_wait_ms=100,
                metadata_max_age_ms=METADATA_MS,
                reconnect_backoff_max_ms=1000,
                metrics_enabled=False,
            )
            made.bootstrap()
            return made

        try:
            self._consumers.append(self._in_time(consumer))
        except SourceUnavailable:
            if self._settings["api_version"] or not self.heard.is_garbled or self._consumers:
                raise
            self._close_clients()
            self._settings["api_version"], self.heard.failure = _OLDER_PROTOCOL, None
            return self._connect(**own)
        self.heard.failure = None
        return self._consumers[-1]

    def _in_time(self, call: Callable[[], Result]) -> Result:
        """Make a call that heeds no timeout, and that would go on trying after a refusal."""
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)

        Thread(target=run, daemon=True).start()
        deadline, heard = time.monotonic() + TIMEOUT_MS / 1000, self.heard
        while not (future.done() or heard.refusal or heard.is_garbled) and time.monotonic() < deadline:
            wait([future], 0.02)
        if future.done() and not isinstance(future.exception(), errors.KafkaTimeoutError):
            return future.result()
        start = f"Kafka at {self._address.servers} cannot be read"
        if heard.refusal:
            raise Refused(f"{start}: {heard.refusal}")
        if heard.was_cut_off_in_sasl:
            raise Refused(f"{start}: {_WRONG_CREDENTIALS} (the broker hung up on them)")
        # The text of an outage's errors changes from try to try, and each new message would be logged.
        if not heard.failure or "refused" in str(heard.failure).lower():
            raise SourceUnavailable(f"{start}: there is no answer")
        raise SourceUnavailable(f"{start}: {heard.failure}; if the broker is up, check security_protocol")
