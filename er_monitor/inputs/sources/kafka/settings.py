"""Parse kafka:// URLs, and check the Kafka settings from the config file and the environment."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from er_monitor.errors import UsageError, quoted

SCHEME = "kafka://"
ENVIRONMENT_PREFIX = "ER_MONITOR_KAFKA_"
DEFAULT_GROUP = "er-monitor"
TIMEOUT_MS = 5000

# These go to kafka-python as they are.
_CLIENT = (
    "security_protocol", "sasl_mechanism", "sasl_plain_username", "sasl_plain_password",
    "sasl_kerberos_service_name", "sasl_kerberos_domain_name", "ssl_cafile", "ssl_certfile", "ssl_keyfile",
    "ssl_password", "ssl_check_hostname", "api_version", "client_id", "group_id",
)  # fmt: skip
SETTINGS = (
    *_CLIENT,
    "sasl_oauth_token_url", "sasl_oauth_client_id", "sasl_oauth_client_secret", "sasl_oauth_scope",
    "sasl_oauth_extensions",
    "schema_registry_url", "schema_registry_username", "schema_registry_password", "schema_registry_cafile",
)  # fmt: skip

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_PASSWORD = ("sasl_plain_username", "sasl_plain_password")
# What each mechanism needs: settings, and a package that is no dependency of ours.
_MECHANISMS = {
    "PLAIN": (_PASSWORD, None),
    "SCRAM-SHA-256": (_PASSWORD, None),
    "SCRAM-SHA-512": (_PASSWORD, None),
    "OAUTHBEARER": (("sasl_oauth_token_url", "sasl_oauth_client_id", "sasl_oauth_client_secret"), None),
    "GSSAPI": ((), "gssapi"),
    "AWS_MSK_IAM": ((), "botocore"),
}

# What Kubernetes sets for a service whose name begins with er-monitor-kafka.
_SERVICE_LINK = re.compile(r"(\w+_)?(service_host|service_port\w*|port|port_\d+_\w+)")


def is_kafka(source: object) -> bool:
    """Return whether a source is a kafka:// URL."""
    return isinstance(source, str) and source.lower().startswith(SCHEME)


def each_topic(url: str) -> list[str]:
    """Split kafka://HOST:PORT/A,B into one checked URL per topic."""
    servers, _, topics = url.rpartition("/")
    urls = list(dict.fromkeys(f"{servers}/{topic}" for topic in topics.split(",")))
    for each in urls:
        TopicAddress.parse(each)
    return urls


@dataclass(frozen=True)
class TopicAddress:
    """A topic's name and its comma-separated bootstrap servers."""

    servers: str
    topic: str

    @classmethod
    def parse(cls, url: str) -> "TopicAddress":
        """Parse kafka://HOST:PORT[,HOST:PORT]/TOPIC, or raise `UsageError`."""
        server = r"(?:[\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}"
        if not (found := re.fullmatch(rf"({server}(?:,{server})*)/([\w.-]{{1,249}})", url[len(SCHEME) :], re.ASCII)):
            # The address is not repeated, as it may hold a password.
            raise UsageError(
                "a Kafka address reads kafka://HOST:PORT[,HOST:PORT]/TOPIC[,TOPIC]; credentials go in --config"
            )
        return cls(*found.groups())


def all_settings(configured: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the config file's [kafka] table with the environment, which takes priority, and check the result."""
    from_environment = {
        k.removeprefix(ENVIRONMENT_PREFIX).lower(): v for k, v in os.environ.items() if k.startswith(ENVIRONMENT_PREFIX)
    }
    settings = {
        **configured,
        **{name: value for name, value in from_environment.items() if not _SERVICE_LINK.fullmatch(name)},
    }
    if unknown := [name for name in settings if name not in SETTINGS]:
        raise UsageError(f"{quoted(unknown[0])} is no Kafka setting; there are {', '.join(SETTINGS)}")
    for name, value in settings.items():
        if name.endswith("file") and not os.access(str(value), os.R_OK):
            raise UsageError(f"the Kafka setting {name} names {quoted(value)}, which cannot be read")
        if name.endswith("_url") and not re.fullmatch(r"(https?://[^@\s,]+,?)+", str(value)):
            raise UsageError(f"the Kafka setting {name} must begin with https:// or http://, and hold no credentials")
    settings |= {
        name: str(settings[name]).upper() for name in ("security_protocol", "sasl_mechanism") if name in settings
    }
    _check_security(settings)
    return settings


def _check_security(settings: Mapping[str, Any]) -> None:
    protocol, mechanism = settings.get("security_protocol", "PLAINTEXT"), settings.get("sasl_mechanism")
    if protocol not in _PROTOCOLS:
        raise UsageError(f"the Kafka setting security_protocol must be one of {', '.join(_PROTOCOLS)}")
    if not protocol.startswith("SASL"):
        return
    if mechanism not in _MECHANISMS:
        raise UsageError(f"{protocol} needs the Kafka setting sasl_mechanism: one of {', '.join(_MECHANISMS)}")
    needed, package = _MECHANISMS[mechanism]
    if missing := [name for name in needed if not settings.get(name)]:
        msk = "; for Amazon MSK's IAM, use AWS_MSK_IAM" if mechanism == "OAUTHBEARER" else ""
        raise UsageError(f"{mechanism} needs the Kafka settings {', '.join(missing)}{msk}")
    if package and not find_spec(package):
        raise UsageError(f"{mechanism} needs a package that is not installed: pip install {package}")


def client_settings(address: TopicAddress, configured: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments for a kafka-python client. Without `api_version`, it negotiates one with the broker."""
    kafka_log = logging.getLogger("kafka")  # it logs every retry of an outage
    kafka_log.propagate, kafka_log.handlers = False, kafka_log.handlers or [logging.NullHandler()]
    kafka_log.setLevel(logging.WARNING)
    given = all_settings(configured)
    settings: dict[str, Any] = {"client_id": "er-monitor"} | {k: str(v) for k, v in given.items() if k in _CLIENT}
    settings["api_version"] = tuple(map(int, re.findall(r"\d+", settings.get("api_version", "")))) or None
    settings["ssl_check_hostname"] = settings.get("ssl_check_hostname", "").lower() not in ("false", "0", "no")
    if given.get("sasl_mechanism") == "OAUTHBEARER":
        from er_monitor.inputs.sources.kafka.oauth import ClientCredentials

        settings["sasl_oauth_token_provider"] = ClientCredentials(given)
    return settings | {"bootstrap_servers": address.servers.split(","), "bootstrap_timeout_ms": TIMEOUT_MS}
