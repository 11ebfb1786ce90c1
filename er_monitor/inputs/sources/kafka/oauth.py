"""Fetch tokens for SASL OAUTHBEARER from an OpenID Connect provider."""

import json
import time
from base64 import b64encode
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

from kafka.errors import KafkaConnectionError, SaslAuthenticationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider

_TIMEOUT_SECONDS = 3


class ClientCredentials(AbstractTokenProvider):
    """A token provider that uses the client-credentials grant of RFC 6749, section 4.4."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = {name.removeprefix("sasl_oauth_"): str(value) for name, value in settings.items()}
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        """Return a token with at least half of its life left, as the broker ends a session when its token expires."""
        if time.monotonic() >= self._renew_at:
            try:
                with urlopen(self._request(), timeout=_TIMEOUT_SECONDS) as response:
                    answer = json.load(response)
                self._token = answer["access_token"]
                self._renew_at = time.monotonic() + float(answer.get("expires_in", 0)) / 2
            except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
                refused = isinstance(error, HTTPError) and error.code in (400, 401, 403)
                kind = SaslAuthenticationFailedError if refused else KafkaConnectionError
                raise kind(f"sasl_oauth_token_url gave no token ({error})") from None
        return self._token

    def extensions(self) -> dict[str, str]:
        """Return the SASL extensions, which the setting gives as NAME=VALUE,NAME=VALUE."""
        pairs = (pair.partition("=") for pair in self._settings.get("extensions", "").split(",") if pair)
        return {name.strip(): value.strip() for name, _, value in pairs}

    def _request(self) -> Request:
        form = {"grant_type": "client_credentials", "scope": self._settings.get("scope")}
        request = Request(self._settings["token_url"], urlencode({k: v for k, v in form.items() if v}).encode())
        user = ":".join(quote_plus(self._settings[name]) for name in ("client_id", "client_secret"))
        request.add_unredirected_header("Authorization", f"Basic {b64encode(user.encode()).decode()}")
        return request
