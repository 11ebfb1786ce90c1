"""The route `POST /api/events`. It takes all of a body's JSON Lines or none, and once for each `Idempotency-Key`."""

import zlib
from threading import Lock, Semaphore
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

from er_monitor.errors import InputError, StateError
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.json_lines import JsonLinesParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.live.http_server import json_response
from er_monitor.live.route_interface import LiveMonitor
from er_monitor.model import Batch
from er_monitor.store.post_receipts import digest_of

ROUTE = "/api/events"
POST_BYTES = 16 * 2**20
KEY_CHARACTERS = 255

# The limits on concurrent posts and on their wait for the writer. Past either, the response is 429.
POSTS_AT_ONCE = 8
WAIT_SECONDS = 2
RETRY_SECONDS = 1


def _retry_later(status: int, why: str) -> Response:
    response = json_response({"error": f"{why}. Nothing was taken: send it again in a moment"}, status)
    response.headers["Retry-After"] = str(RETRY_SECONDS)
    return response


class PostHandler:
    """Parses and commits posts. The server's threads share one handler."""

    def __init__(self, monitor: LiveMonitor) -> None:
        self._monitor = monitor
        self._reading = monitor.read_context()
        self._parser = JsonLinesParser(LOGS, self._reading, "posts")
        self._parsing = Lock()
        self._slots = Semaphore(POSTS_AT_ONCE)

    def handle(self) -> Response:
        """Answer the current request."""
        # Senders name the type of JSON Lines in many ways, so it cannot keep other sites' forms out. Their origin does.
        if "Origin" in request.headers and urlsplit(request.headers["Origin"]).netloc != request.host:
            abort(403, "A web page elsewhere may not post events.")
        if request.headers.get("Content-Encoding", "identity") != "identity":
            abort(415, "Send JSON Lines that are not compressed.")
        if (key := request.headers.get("Idempotency-Key")) is not None and not 0 < len(key) <= KEY_CHARACTERS:
            abort(400, f"An Idempotency-Key has 1 to {KEY_CHARACTERS} characters.")
        if not self._monitor.state.snapshot:
            return _retry_later(503, "The monitor is starting")
        if not self._slots.acquire(blocking=False):
            return _retry_later(429, f"{POSTS_AT_ONCE} posts are under way already")
        try:
            body = request.get_data(cache=False)
            digest = digest_of(key) if key else None
            return json_response(self._monitor.post(self._parse(body), digest, zlib.crc32(body), WAIT_SECONDS))
        except TimeoutError:
            return _retry_later(429, "The monitor is busy")
        except StateError as error:
            return _retry_later(503, str(error))
        finally:
            self._slots.release()

    def _parse(self, body: bytes) -> Batch:
        """Return the events of a body, or raise `InputError` if any is invalid. A refused post leaves no notice."""
        with self._parsing:
            notices = self._reading.notices
            text = body.removeprefix(b"\xef\xbb\xbf").rstrip()
            before = {notice.code for notice in notices.all}
            if not text:
                return Batch()
            batch = to_batch(self._parser.parse(text + b"\n", lambda line: f"line {line + 1}"), self._reading)
            if batch.invalid:
                for code in {notice.code for notice in notices.all} - before:
                    notices.withdraw(code)
                raise InputError(f"no event was taken, as {len(batch.invalid):,} are invalid; {batch.invalid[0]}")
            return batch


def register(app: Flask, monitor: LiveMonitor) -> None:
    """Add the route to an app."""
    app.add_url_rule(ROUTE, "events", PostHandler(monitor).handle, methods=["POST"])
