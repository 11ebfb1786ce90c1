"""The route `POST /api/events`. It takes all of a body's JSON Lines or none, and once for each `Idempotency-Key`."""

import zlib
from contextlib import ExitStack
from threading import Lock, Semaphore
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from er_monitor.errors import InputError, StateError
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.json_lines import JsonLinesParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.live.http_server import json_response
from er_monitor.live.route_interface import LiveMonitor, PostResult
from er_monitor.model import Batch, InvalidEvent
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


def _body_and_key() -> tuple[bytes, bytes | None]:
    """Return the current request's body and the digest of its idempotency key, or abort with 400, 413 or 415."""
    if request.headers.get("Content-Encoding", "identity") != "identity":
        abort(415, "Send JSON Lines that are not compressed.")
    if (key := request.headers.get("Idempotency-Key")) is not None and not 0 < len(key) <= KEY_CHARACTERS:
        abort(400, f"An Idempotency-Key has 1 to {KEY_CHARACTERS} characters.")
    if (request.content_length or 0) > POST_BYTES:
        abort(413, f"No event was taken, as a post may have at most {POST_BYTES // 2**20} MiB. Split it.")
    return request.get_data(cache=False), digest_of(key) if key else None


class PostHandler:
    """Parses and commits posts. The server's threads share one handler."""

    def __init__(self, monitor: LiveMonitor) -> None:
        self._monitor = monitor
        self._context = monitor.read_context()
        self._parser = JsonLinesParser(LOGS, self._context, "posts")
        self._parsing = Lock()
        self._slots = Semaphore(POSTS_AT_ONCE)

    def handle(self) -> Response:
        """Answer the current request."""
        # Senders name the type of JSON Lines in many ways, so it cannot keep other sites' forms out. Their origin does.
        if "Origin" in request.headers and urlsplit(request.headers["Origin"]).netloc != request.host:
            abort(403, "A web page elsewhere may not post events.")
        if not self._monitor.state.snapshot:
            return _retry_later(503, "The monitor is starting")
        if not self._slots.acquire(blocking=False):
            return _retry_later(429, f"{POSTS_AT_ONCE} posts are under way already")
        try:
            return json_response(self._take())
        except TimeoutError:
            return _retry_later(429, "The monitor is busy")
        except StateError as error:
            return _retry_later(503, str(error))
        finally:
            self._slots.release()

    def _take(self) -> PostResult:
        """Commit the current request's events. If they are refused, count that, and raise."""
        try:
            body, key = _body_and_key()
        except HTTPException:
            self._monitor.refuse_post(Batch(), WAIT_SECONDS)
            raise
        with ExitStack() as unless_taken:
            batch = self._parse(body, unless_taken)
            if batch.invalid:
                self._monitor.refuse_post(
                    Batch(invalid=batch.invalid, invalid_unlisted=len(batch.events)), WAIT_SECONDS
                )
                raise InputError(f"no event was taken, as {len(batch.invalid):,} are invalid; {batch.invalid[0]}")
            result = self._monitor.post(batch, key, zlib.crc32(body), WAIT_SECONDS)
            unless_taken.pop_all()
        return result

    def _parse(self, body: bytes, undo: ExitStack) -> Batch:
        """Return the events of a body. Callbacks that withdraw the notices about them are put on `undo`."""
        if not (text := body.removeprefix(b"\xef\xbb\xbf").rstrip()):
            return Batch()
        with self._parsing:
            notices = self._context.notices
            before = {notice.code for notice in notices.all}
            self._context.history.scored = self._monitor.posts_have_scores()  # only posts that were taken count
            try:
                batch = to_batch(self._parser.parse(text + b"\n", lambda line: f"line {line + 1}"), self._context)
            except InputError as error:  # a whole column cannot be read
                batch = Batch(invalid=[InvalidEvent("a post", str(error))])
            for code in {notice.code for notice in notices.all} - before:
                undo.callback(notices.withdraw, code)
            return batch


def register(app: Flask, monitor: LiveMonitor) -> None:
    """Add the route to an app."""
    app.add_url_rule(ROUTE, "events", PostHandler(monitor).handle, methods=["POST"])
