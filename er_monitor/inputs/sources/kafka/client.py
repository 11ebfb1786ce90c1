"""Where a Kafka topic is, and how to connect to it."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from er_monitor.errors import UsageError, quoted

SCHEME = "kafka://"
ENVIRONMENT_PREFIX = "ER_MONITOR_KAFKA_"
DEFAULT_GROUP = "er-monitor"
TIMEOUT_MS = 5000

# The protocol of Kafka 2.3 has all that is needed here, and every later broker and look-alike speaks it.
DEFAULT_API_VERSION = "2.3"

SETTINGS = (
    "security_protocol", "sasl_mechanism", "sasl_plain_username", "sasl_plain_password",
    "sasl_kerberos_service_name", "sasl_kerberos_domain_name", "ssl_cafile", "ssl_certfile", "ssl_keyfile",
    "ssl_password", "ssl_check_hostname", "api_version", "client_id", "group_id",
)  # fmt: skip


def is_kafka(source: object) -> bool:
    """Whether a SOURCE is the address of a topic."""
    return isinstance(source, str) and source.lower().startswith(SCHEME)


def each_topic(url: str) -> list[str]:
    """An address for each topic of kafka://HOST:PORT/A,B."""
    servers, _, topics = url.rpartition("/")
    urls = list(dict.fromkeys(f"{servers}/{topic}" for topic in topics.split(",")))
    for each in urls:
        Address.parse(each)
    return urls


@dataclass(frozen=True)
class Address:
    """A topic, and the servers to ask for it first."""

    servers: str
    topic: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Read kafka://HOST:PORT[,HOST:PORT]/TOPIC."""
        server = r"(?:[\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}"
        if not (found := re.fullmatch(rf"({server}(?:,{server})*)/([\w.-]{{1,249}})", url[len(SCHEME) :], re.ASCII)):
            # The address is not repeated, as it may hold a password.
            raise UsageError("a Kafka address reads kafka://HOST:PORT[,HOST:PORT]/TOPIC; credentials go in --config")
        return cls(*found.groups())


def client_settings(address: Address, configured: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments for a kafka-python client: the config file's [kafka] table, under the environment."""
    logging.getLogger("kafka").setLevel(logging.CRITICAL)  # it logs every retry of an outage
    environment = {
        k.removeprefix(ENVIRONMENT_PREFIX).lower(): v for k, v in os.environ.items() if k.startswith(ENVIRONMENT_PREFIX)
    }
    settings = {"api_version": DEFAULT_API_VERSION, "client_id": "er-monitor", **configured, **environment}
    if unknown := [name for name in settings if name not in SETTINGS]:
        raise UsageError(f"{quoted(unknown[0])} is no Kafka setting; there are {', '.join(SETTINGS)}")
    settings["api_version"] = tuple(map(int, re.findall(r"\d+", str(settings["api_version"])))) or None
    settings["ssl_check_hostname"] = str(settings.get("ssl_check_hostname")).lower() not in (
        "false",
        "0",
        "no",
    )
    for name in ("ssl_cafile", "ssl_certfile", "ssl_keyfile"):
        if name in settings and not os.access(settings[name], os.R_OK):
            raise UsageError(f"the Kafka setting {name} names {quoted(settings[name])}, which cannot be read")
    return settings | {"bootstrap_servers": address.servers.split(","), "bootstrap_timeout_ms": TIMEOUT_MS}
