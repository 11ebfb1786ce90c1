"""Decode Kafka messages into a batch: JSON directly, and messages with a schema frame through the schema registry."""

import json
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Any

from er_monitor.errors import InputError, NotFound, SourceUnavailable, UsageError
from er_monitor.inputs.chunk import MAX_LINE_BYTES
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.envelopes import with_key
from er_monitor.inputs.formats.json_lines import JsonLinesParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.follow.batches import joined
from er_monitor.model import Batch, InvalidEvent

if TYPE_CHECKING:
    from er_monitor.inputs.sources.kafka.schema_registry import Registry

_EXTRA = "pip install 'er-monitor[registry]'"
_FRAME_BYTES = {b"\0": 5, b"\1": 17}  # frame length by magic byte: a schema's id or its GUID follows
# Signs that a value is a change to a table, or holds an encoded decimal.
_LIKE_A_CHANGE = re.compile(rb'"before"|"schema"|"scale"|"\$|="|"__deleted"')
# If this many messages have an unknown schema before any gives an event, the settings are wrong, and not the messages.
_UNKNOWN_TO_STOP = 2


def _open_registry(settings: Mapping[str, Any]) -> "Registry | None":
    if not settings.get("schema_registry_url"):
        return None
    try:
        from er_monitor.inputs.sources.kafka.schema_registry import Registry
    except ImportError:
        raise UsageError(f"schema_registry_url needs the extra `registry`: {_EXTRA}") from None
    return Registry(settings)


def _with_frame(message: Any, data: bytes, header: str) -> bytes:
    """Return a message's key or value, prefixed with its schema frame if a header carries that."""
    return (dict(message.headers).get(header) or b"") + data if message.headers else data


class MessageDecoder:
    """The decoder of one topic's messages."""

    def __init__(self, name: str, url: str, reading: ReadContext, settings: Mapping[str, Any]) -> None:
        self._name = name
        self._reading = reading
        self._json = JsonLinesParser(LOGS, reading, url)
        self._registry = _open_registry(settings)
        self._has_read = False
        self._unknown_count = 0
        self.changes = self._json.changes

    def batch(self, messages: Sequence[Any], is_reread: bool = False) -> Batch:
        """Decode messages into a batch. One that is damaged, or whose schema cannot be found, is an invalid event.

        Args:
            messages: The messages, as kafka-python gives them.
            is_reread: Whether an earlier run has counted them, so that they only show how the topic is read.

        Raises:
            SourceUnavailable: The schema registry cannot be reached.
            NotFound: Several schemas cannot be found, and the topic has given no event yet. The settings are probably
                wrong, and going on would skip every message.
        """
        if messages and all(not (m.key or m.headers) and m.value and m.value[:1] == b"{" for m in messages):
            batch = self._parse(messages, [message.value for message in messages])  # plain JSON needs no other step
            self._has_read |= len(batch.events) > 0
            return batch
        texts = [(message, text) for message in messages if (text := self._text(message)) is not None]
        batches, unknown = [], []
        for is_text, group in groupby(texts, lambda pair: isinstance(pair[1], bytes)):
            run, results = zip(*group, strict=True)
            if is_text:
                batches.append(self._parse(run, results))
                continue
            invalid = [InvalidEvent(self._place(each), str(error)) for each, error in zip(run, results, strict=True)]
            batches.append(Batch(invalid=invalid))
            unknown += [bad for bad, error in zip(invalid, results, strict=True) if isinstance(error, NotFound)]
        batch = joined(batches)
        self._has_read |= len(batch.events) > 0
        if unknown and not self._has_read and not is_reread:
            self._unknown_count += len(unknown)
            if self._unknown_count >= _UNKNOWN_TO_STOP:
                raise NotFound(str(unknown[0]))
        return replace(batch, skipped=batch.skipped + len(messages) - len(texts))

    def _text(self, message: Any) -> bytes | InputError | None:
        """Return a message as JSON lines, or the reason why it is invalid, or None if it says nothing."""
        if message.value is None:
            return with_key(key, None) if (key := self._key(message, True)) else None
        value = self._unframed(_with_frame(message, message.value, "__value_schema_id"))
        if message.key and isinstance(value, bytes) and (line := value.strip()) and b"\n" not in line:
            is_change = bool(_LIKE_A_CHANGE.search(line))
            if (key := self._key(message, is_change)) and (is_change or not self._is_pair(key)):
                return with_key(key, line)
        return value

    def _is_pair(self, key: bytes) -> bool:
        """Return whether a key holds both ids. It then adds nothing to its value, which is faster to parse alone."""
        pairs = (columns for columns in self.changes.shape.id_columns if "right" in columns)
        return any(
            all(b'"%b"' % name.encode(errors="replace") in key for name in columns.values()) for columns in pairs
        )

    def _key(self, message: Any, decode_frame: bool) -> bytes | None:
        """Return a message's key as a line of JSON if it is an object, as the key of a table's row is.

        A framed key is looked at only if `decode_frame`, since decoding all of them would double the work.
        """
        key = _with_frame(message, message.key or b"", "__key_schema_id")
        text = self._unframed(key) if decode_frame else key
        if isinstance(text, bytes) and text.startswith(b"{"):
            with suppress(ValueError, RecursionError):
                json.loads(text.decode())
                return text.replace(b"\n", b" ")
        return None

    def _place(self, message: Any) -> str:
        return f"{self._name}, partition {message.partition}, offset {message.offset}"

    def _unframed(self, value: bytes) -> bytes | InputError:
        if len(value) < _FRAME_BYTES.get(value[:1], MAX_LINE_BYTES) or len(value) >= MAX_LINE_BYTES:
            return value
        if not self._registry:
            return NotFound(
                "the message is framed for a schema registry, as Avro and Protobuf are. Set the Kafka setting "
                f"schema_registry_url, and install the extra `registry`: {_EXTRA}"
            )
        try:
            return self._registry.decode(value)
        except SourceUnavailable:
            raise
        except InputError as error:
            return error

    def _parse(self, messages: Sequence[Any], texts: Sequence[bytes]) -> Batch:
        values = [text.rstrip(b"\n") for text in texts]
        if max(map(len, values), default=0) > MAX_LINE_BYTES:
            values = [value.replace(b"\n", b" ") if len(value) > MAX_LINE_BYTES else value for value in values]
        first_lines = cache(lambda: [0, *accumulate(value.count(b"\n") + 1 for value in values)])

        def origin(line: int) -> str:
            at = bisect_right(first_lines(), line) - 1
            return f"{self._place(messages[at])}, line {line - first_lines()[at] + 1}"

        return to_batch(self._json.parse(b"\n".join(values) + b"\n", origin), self._reading) if values else Batch()
