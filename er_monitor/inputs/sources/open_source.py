"""Classify a SOURCE argument, and open it either to read it to its end or to follow it."""

import os
from collections.abc import Callable, Iterator
from enum import Enum, auto
from pathlib import Path
from typing import Any

from er_monitor.errors import NotFound, UsageError
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.row_order import warn_unordered
from er_monitor.inputs.sources.delta import is_delta
from er_monitor.inputs.sources.files import Progress, is_plain_text, read_chunks
from er_monitor.inputs.sources.follow.finished_log import FinishedLog
from er_monitor.inputs.sources.follow.growing_file import GrowingFile
from er_monitor.inputs.sources.follow.part_folder import PartFolder
from er_monitor.inputs.sources.follow.standard_input import StandardInput
from er_monitor.inputs.sources.interface import Source
from er_monitor.inputs.sources.kafka.settings import each_topic, is_kafka
from er_monitor.inputs.sources.object_stores import is_in_object_store, locate, without_credentials
from er_monitor.inputs.sources.sql.address import table_address
from er_monitor.model import JOURNAL_FILE, Batch, Entry
from er_monitor.notices import InputInfo

# Reads the entries of a state folder. The caller supplies it, as `inputs` may not import `store`.
ReadState = Callable[[Path], Iterator[Entry]]


class SourceKind(Enum):
    """The kinds of source that a SOURCE argument can name."""

    FRAME = auto()
    STANDARD_INPUT = auto()
    KAFKA = auto()
    DATABASE = auto()  # a table or view
    STATE_FOLDER = auto()
    TEXT_FILE = auto()  # which can be read while it grows
    PARTS = auto()  # a folder, or a file that can be read only once it is whole


def kind_of_source(source: Any) -> SourceKind:
    """Classify a path, a URL or a data frame."""
    if is_in_object_store(source):
        return SourceKind.PARTS
    if not isinstance(source, str | os.PathLike):
        return SourceKind.FRAME
    if source == "-":
        return SourceKind.STANDARD_INPUT
    if is_kafka(source):
        return SourceKind.KAFKA
    if table_address(source):
        return SourceKind.DATABASE
    if (Path(source) / JOURNAL_FILE).is_file():
        return SourceKind.STATE_FOLDER
    return SourceKind.TEXT_FILE if is_plain_text(Path(source)) else SourceKind.PARTS


def each_source(name: str) -> list[str]:
    """Split a SOURCE that names several Kafka topics into one per topic. Any other is returned alone."""
    return each_topic(name) if is_kafka(name) else [name]


def is_state_folder(source: Any) -> bool:
    """Return whether a source is a folder that holds the journal of a `watch`."""
    return kind_of_source(source) is SourceKind.STATE_FOLDER


def source_name(source: Any) -> str:
    """Return a name for a source that is safe to show: it holds no credentials."""
    return "a data frame" if kind_of_source(source) is SourceKind.FRAME else without_credentials(source)


def _read_state(folder: Path, reading: ReadContext, read_state: ReadState) -> Iterator[Entry]:
    reading.notices.describe_input(InputInfo("log", str(folder), "state folder", {}))
    yield from read_state(folder)


def read_finished(
    source: Any, reading: ReadContext, read_state: ReadState, progress: Progress | None = None
) -> Iterator[Entry]:
    """Yield everything that a source holds now, as validated batches or a state folder's entries.

    Args:
        source: A path, a URL, `-` or a data frame.
        reading: The reading options, and the notices to add to.
        read_state: Reads the source if it is a state folder.
        progress: Receives the number of bytes read.

    Raises:
        InputError: The source is missing, unreachable or unreadable.
    """
    match kind_of_source(source):
        case SourceKind.KAFKA:
            from er_monitor.inputs.sources.kafka.topic import KafkaTopic

            for url in each_topic(source):
                yield from (batch for batch, _ in KafkaTopic(url, reading, follow=False).read({}))
        case SourceKind.STATE_FOLDER:
            yield from _read_state(Path(source), reading, read_state)
        case SourceKind.DATABASE:
            batches = (to_batch(chunk, reading) for chunk in read_chunks(source, LOGS, reading))
            yield from warn_unordered(batches, source_name(source), reading)
        case SourceKind.PARTS if is_delta(root := locate(source)):
            from er_monitor.inputs.sources.delta_order import read_delta_log

            yield from read_delta_log(root, reading, progress)
        case _:
            yield from (to_batch(chunk, reading) for chunk in read_chunks(source, LOGS, reading, progress))


def open_live(name: str, reading: ReadContext, read_state: ReadState, accept_loss: bool) -> Source:
    """Create the `Source` that follows a SOURCE argument. Nothing is read or connected to yet.

    Args:
        name: A path, a URL or `-`.
        reading: The reading options, and the notices to add to.
        read_state: Reads the source if it is a state folder.
        accept_loss: Whether to go on past lost events, and drop the stored notices of earlier losses.

    Raises:
        UsageError: The source cannot be followed.
        NotFound: A folder or a file that is not plain text does not exist.
    """
    if is_in_object_store(name):
        return PartFolder(locate(name), reading, accept_loss)
    if address := table_address(name):
        from er_monitor.inputs.sources.sql.follower import TableFollower

        return TableFollower(address, reading, accept_loss)
    kind = kind_of_source(name)
    path = Path(name)
    if kind in (SourceKind.STANDARD_INPUT, SourceKind.TEXT_FILE) and not reading.is_utf8:
        raise UsageError(
            "a log that is followed must be UTF-8; convert it in a pipe, or use --gold-encoding for the gold alone"
        )
    match kind:
        case SourceKind.KAFKA:
            from er_monitor.inputs.sources.kafka.child_process import KafkaProcess

            return KafkaProcess(name, reading, accept_loss)
        case SourceKind.STATE_FOLDER:
            entries = _read_state(path, reading, read_state)
            return FinishedLog("state folder", lambda: (entry for entry in entries if isinstance(entry, Batch)))
        case SourceKind.STANDARD_INPUT:
            return StandardInput(reading)
        case SourceKind.PARTS:
            if not path.exists():
                raise NotFound(f"{name}: no such file or folder")
            return PartFolder(path, reading, accept_loss)
    if path.exists() and not path.is_file():
        raise UsageError(f"{name} is a pipe or a device; send it to standard input, and watch -")
    return GrowingFile(path, reading, accept_loss)
