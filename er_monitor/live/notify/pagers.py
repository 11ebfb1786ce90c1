"""Keep one PagerDuty or Opsgenie incident per monitor, which opens with the first alert and closes after the last.

With a plain URL, Apprise opens a PagerDuty incident for every message. It closes an Opsgenie alert only by an id that
it remembers from the latest message, which fails after a restart or a second message.
"""

from http import HTTPStatus
from urllib.parse import parse_qs, quote

import requests
from apprise import NotifyBase, NotifyType
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP, NotifyOpsgenie
from apprise.plugins.pagerduty import NotifyPagerDuty

_OPSGENIE_ROUTES = {"note": "notes", "close": "close"}  # by Apprise's name for the action


def is_pager(service: NotifyBase) -> bool:
    return isinstance(service, NotifyPagerDuty | NotifyOpsgenie)


def use_one_incident(service: NotifyBase, url: str, incident: str) -> None:
    """Give all of a pager's messages the key `incident`. Settings that the URL gives are left as they are."""
    if isinstance(service, NotifyPagerDuty):
        service.dedup = service.dedup or incident
        if "action" not in parse_qs(url.partition("?")[2].lower()):
            service.action = "map"
    elif isinstance(service, NotifyOpsgenie):
        service.alias = service.alias or incident
        service.batch_size = service.default_batch_size  # a second request with the same alias adds no responders


def update_by_alias(service: NotifyBase, level: str, text: str) -> int | None:
    """Close an Opsgenie alert or add a note to it, if that is what a message of this level does.

    Returns:
        The HTTP status, which is 503 if there was no answer. None if the message is for Apprise to send.
    """
    if not isinstance(service, NotifyOpsgenie):
        return None
    action = service.mapping[NotifyType(level)] if service.action == "map" else service.action
    if action not in _OPSGENIE_ROUTES:
        return None
    alerts = OPSGENIE_API_LOOKUP[str(service.region_name)]
    try:
        return requests.post(
            f"{alerts}/{quote(service.alias, safe='')}/{_OPSGENIE_ROUTES[action]}",
            params={"identifierType": "alias"},
            json={"source": "er-monitor", "note": text},
            headers={"Authorization": f"GenieKey {service.apikey}"},
            verify=service.verify_certificate,
            timeout=service.request_timeout,
        ).status_code
    except requests.RequestException:
        return HTTPStatus.SERVICE_UNAVAILABLE
