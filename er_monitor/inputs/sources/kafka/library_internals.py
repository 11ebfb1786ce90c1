"""Everything that relies on undocumented parts of kafka-python: its log messages, a method name and a default.

A change in these costs a precise error message or a notice, never an event. `test_library_internals.py` names each.
"""

import logging
import re
import time
from traceback import walk_tb

from kafka import KafkaConsumer, errors

THROTTLED_LOG = "throttled by broker"
BOOTSTRAP_FAILED_LOG = "Bootstrap connection to"
SASL_METHOD = "_sasl_authenticate"
_REFUSALS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError)
WRONG_CREDENTIALS = "SASL authentication failed; check the mechanism, user name and password"

# The class of a consumer's network client. We create the client ourselves, to close it if the consumer fails to start.
new_network_client = KafkaConsumer.DEFAULT_CONFIG["kafka_client"]


class LogListener(logging.Handler):
    """A log handler that collects what kafka-python only logs: why a connection failed, and broker quotas."""

    def __init__(self) -> None:
        super().__init__()
        self.failure: BaseException | None = None
        self.throttled_until = float("-inf")

    def emit(self, record: logging.LogRecord) -> None:
        text, details = str(record.msg), record.args if isinstance(record.args, tuple) else ()
        if THROTTLED_LOG in text and isinstance(milliseconds := details[-1], int):
            self.throttled_until = max(self.throttled_until, time.monotonic() + milliseconds / 1000)
        elif text.startswith(BOOTSTRAP_FAILED_LOG):
            failure = next((each for each in details if isinstance(each, BaseException)), None)
            # The last try has only what is left of the time limit, so its running out must not hide an earlier cause.
            if not (self.failure and re.search("timed ?out|timeout", repr(failure), re.IGNORECASE)):
                self.failure = failure

    @property
    def refusal(self) -> str:
        """A message that describes the failure if retrying cannot fix it, or else ""."""
        if isinstance(self.failure, _REFUSALS):
            return f"{WRONG_CREDENTIALS} ({self.failure})"
        if re.search("CERTIFICATE_VERIFY_FAILED|_ALERT_|WRONG_VERSION_NUMBER", str(self.failure)):
            return f"TLS failed; check security_protocol and the ssl_ settings ({self.failure})"
        return ""

    @property
    def was_cut_off_in_sasl(self) -> bool:
        """Whether the broker hung up during SASL, as it does on a wrong password. kafka-python drops its reason."""
        frames = walk_tb(self.failure.__traceback__) if self.failure else ()
        in_sasl = any(frame.f_code.co_name == SASL_METHOD for frame, _ in frames)
        return in_sasl and "disconnected" in str(self.failure)

    @property
    def is_garbled(self) -> bool:
        """Whether the broker's answer could not be decoded."""
        return isinstance(self.failure, errors.KafkaProtocolError)
