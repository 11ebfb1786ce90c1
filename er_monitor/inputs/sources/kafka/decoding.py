"""Decode Kafka messages into a batch: JSON directly, and messages with a schema frame through the schema registry."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Any

from er_monitor.errors import InputError, NotFound, SourceUnavailable, UsageError
from er_monitor.inputs.chunk import MAX_LINE_BYTES
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.json_lines import JsonLinesParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.follow.batches import joined
from er_monitor.model import Batch, InvalidEvent

if TYPE_CHECKING:
    from er_monitor.inputs.sources.kafka.schema_registry import Registry

_EXTRA = "pip install 'er-monitor[registry]'"
_FRAME_BYTES = {b"\0": 5, b"\1": 17}  # frame length by magic byte: a schema's id or its GUID follows
_FRAME_HEADER = "__value_schema_id"


def _open_registry(settings: Mapping[str, Any]) -> "Registry | None":
    if not settings.get("schema_registry_url"):
        return None
    try:
        from er_monitor.inputs.sources.kafka.schema_registry import Registry
    except ImportError:
        raise UsageError(f"schema_registry_url needs the extra `registry`: {_EXTRA}") from None
    return Registry(settings)


def _with_frame(message: Any) -> bytes:
    """Return a message's value, prefixed with the schema frame if a header carries that."""
    return (dict(message.headers).get(_FRAME_HEADER) or b"") + message.value


class MessageDecoder:
    """The decoder of one topic's messages."""

    def __init__(self, name: str, url: str, reading: ReadContext, settings: Mapping[str, Any]) -> None:
        self._name = name
        self._reading = reading
        self._json = JsonLinesParser(LOGS, reading, url)
        self._registry = _open_registry(settings)
        self._has_read = False

    def batch(self, messages: Sequence[Any]) -> Batch:
        """Decode messages into a batch.

        A message whose schema cannot be found is one invalid event, if the topic has given an event before.

        Raises:
            SourceUnavailable: The schema registry cannot be reached.
            NotFound: A schema cannot be found and the topic has given no event yet. The settings are probably wrong,
                and going on would skip every message.
        """
        kept = [message for message in messages if message.value is not None]
        values = [_with_frame(message) if message.headers else message.value for message in kept]
        if {value[:1] for value in values}.isdisjoint(_FRAME_BYTES):
            batch, unknown = self._parse(kept, values), None
        else:
            batch, unknown = self._decode(kept, values)
        self._has_read |= len(batch.events) > 0
        if unknown and not self._has_read:
            raise unknown
        return replace(batch, skipped=batch.skipped + len(messages) - len(kept))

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

    def _decode(self, messages: list[Any], values: list[bytes]) -> tuple[Batch, NotFound | None]:
        batches, unknown = [], None
        decoded = zip(messages, map(self._unframed, values), strict=True)
        for is_text, group in groupby(decoded, lambda pair: isinstance(pair[1], bytes)):
            run, results = zip(*group, strict=True)
            if is_text:
                batches.append(self._parse(run, results))
                continue
            invalid = [
                InvalidEvent(self._place(message), str(error)) for message, error in zip(run, results, strict=True)
            ]
            batches.append(Batch(invalid=invalid))
            lacking = (bad for bad, error in zip(invalid, results, strict=True) if isinstance(error, NotFound))
            unknown = unknown or next((NotFound(str(bad)) for bad in lacking), None)
        return joined(batches), unknown

    def _parse(self, messages: Sequence[Any], texts: Sequence[bytes]) -> Batch:
        values = [text.rstrip(b"\n") for text in texts]
        if max(map(len, values), default=0) > MAX_LINE_BYTES:
            values = [value.replace(b"\n", b" ") if len(value) > MAX_LINE_BYTES else value for value in values]
        first_lines = cache(lambda: [0, *accumulate(value.count(b"\n") + 1 for value in values)])

        def origin(line: int) -> str:
            at = bisect_right(first_lines(), line) - 1
            return f"{self._place(messages[at])}, line {line - first_lines()[at] + 1}"

        return to_batch(self._json.parse(b"\n".join(values) + b"\n", origin), self._reading) if values else Batch()
