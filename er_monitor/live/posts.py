"""`POST /api/events`: JSON Lines, all taken or none, and once for each `Idempotency-Key`."""

import zlib
from dataclasses import dataclass
from threading import Lock, Semaphore
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

from er_monitor.errors import InputError, StateError
from er_monitor.inputs.formats.json_lines import JsonLines
from er_monitor.inputs.layouts import LOGS
from er_monitor.inputs.validation import to_batch
from er_monitor.live.serving import json_response
from er_monitor.live.watch import Watch
from er_monitor.model import Batch
from er_monitor.store.receipts import Receipt, digest_of

ROUTE = "/api/events"
POST_BYTES = 16 * 2**20
KEY_CHARACTERS = 255

# So many posts may be under way, and each waits about so long for the writer. Any other is told to come again.
POSTS_AT_ONCE = 8
WAIT_SECONDS = 2
RETRY_SECONDS = 1


@dataclass(frozen=True)
class Taken:
    """The answer to a post."""

    events: int
    position: int  # after its last event
    repeated: bool  # whether an earlier post with this key had brought them
    journalled: bool  # false only without --state


def _later(status: int, why: str) -> Response:
    response = json_response({"error": f"{why}. Nothing was taken: send it again in a moment"}, status)
    response.headers["Retry-After"] = str(RETRY_SECONDS)
    return response


class Posts:
    """Takes posts from the server's threads."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._reading = watch, watch.reading()
        self._parser = JsonLines(LOGS, self._reading, "posts")
        self._parsing, self._slots = Lock(), Semaphore(POSTS_AT_ONCE)

    def handle(self) -> Response:
        """Answer the current request."""
        # Senders name the type of JSON Lines in many ways, so it cannot keep other sites' forms out. Their origin does.
        if "Origin" in request.headers and urlsplit(request.headers["Origin"]).netloc != request.host:
            abort(403, "A web page elsewhere may not post events.")
        if request.headers.get("Content-Encoding", "identity") != "identity":
            abort(415, "Send JSON Lines that are not compressed.")
        if (key := request.headers.get("Idempotency-Key")) is not None and not 0 < len(key) <= KEY_CHARACTERS:
            abort(400, f"An Idempotency-Key has 1 to {KEY_CHARACTERS} characters.")
        if not self._watch.board.snapshot or self._watch.stop.is_set():
            return _later(503, "The monitor is starting or stopping")
        if not self._slots.acquire(blocking=False):
            return _later(429, f"{POSTS_AT_ONCE} posts are under way already")
        try:
            return self._take(request.get_data(cache=False), digest_of(key) if key else None)
        finally:
            self._slots.release()

    def _take(self, body: bytes, key: bytes | None) -> Response:
        recorder, batch, checksum = self._watch.recorder, self._parsed(body), zlib.crc32(body)
        if not recorder.turn.take(WAIT_SECONDS):
            return _later(429, "The monitor is busy")
        try:
            earlier = recorder.receipts.get(key) if key else None
            if earlier and earlier.body != checksum:
                raise InputError("this Idempotency-Key came before with other events, so these were not taken")
            count = len(batch.events)
            receipt = earlier or Receipt(key or b"", checksum, count, recorder.board.view.position + count)
            if not earlier:
                self._watch.take_post(batch, receipt if key else None)
        except StateError as error:
            return _later(503, str(error))
        finally:
            recorder.turn.release()
        return json_response(Taken(receipt.events, receipt.position, bool(earlier), bool(recorder.journal)))

    def _parsed(self, body: bytes) -> Batch:
        """A post that is refused leaves no notice."""
        with self._parsing:
            notices, text = self._reading.notices, body.removeprefix(b"\xef\xbb\xbf").rstrip()
            before = {notice.code for notice in notices.all}
            if not text:
                return Batch()
            batch = to_batch(self._parser.parse(text + b"\n", lambda line: f"line {line + 1}"), self._reading)
            if batch.invalid:
                for code in {notice.code for notice in notices.all} - before:
                    notices.withdraw(code)
                raise InputError(f"no event was taken, as {len(batch.invalid):,} are invalid; {batch.invalid[0]}")
            return batch


def register(app: Flask, watch: Watch) -> None:
    """Add the route."""
    app.add_url_rule(ROUTE, "events", Posts(watch).handle, methods=["POST"])
