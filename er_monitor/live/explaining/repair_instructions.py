"""Instructions for applying a repair to each kind of source."""

import shlex
from pathlib import Path

import pyarrow as pa

from er_monitor.inputs.sources.kafka.settings import TopicAddress
from er_monitor.inputs.sources.open_source import SourceKind, kind_of_source
from er_monitor.live import post_events
from er_monitor.live.explaining.repair_rows import LogFormat
from er_monitor.live.route_interface import POSTS, LiveMonitor
from er_monitor.outputs.pages.cluster_page import RepairInstruction

PAIRS_TRIED = 100


class RepairInstructions:
    """Knows how to add rejections to a live monitor's sources, which are numbered from 1 as on the command line."""

    def __init__(self, watch: LiveMonitor) -> None:
        self._watch = watch
        self._reading = watch.read_context()

    def sources(self) -> list[str]:
        """List the names of the sources. The last is always that of posts."""
        return [*(each.name for each in self._watch.health().sources if each.name != POSTS), POSTS]

    def log_format(self, name: str) -> LogFormat | None:
        """Return a source's format. None if rows cannot be appended to it, or the format is not known yet."""
        cutoff = self._watch.settings.cutoff
        inputs = self._watch.health().context.inputs
        seen = next((each.columns for each in inputs if each.path == name and "left" in each.columns), {})
        if name == POSTS or (kind := kind_of_source(name)) is SourceKind.KAFKA:
            return LogFormat.of_json(self._reading, cutoff, seen)
        return LogFormat.of_file(Path(name), self._reading, cutoff, seen) if kind is SourceKind.TEXT_FILE else None

    def offered(self, repair: str, pairs: pa.Table, home: str, has_password: bool) -> list[RepairInstruction]:
        """List an instruction for each source that can take these rejections, and one to post them if any cannot.

        Args:
            repair: The id of a repair.
            pairs: The `left` and `right` ids of its rejections.
            home: The monitor's address, as the browser reached it.
            has_password: Whether a post needs one.
        """
        found = []
        others = self.sources()[:-1]
        for number, name in enumerate(others, 1):
            if (log_format := self.log_format(name)) and log_format.can_reject(pairs[:PAIRS_TRIED]):
                found.append(_instruction_for(name, f"format=log&source={number}", log_format.file_name(repair)))
        expected = any(each.name == POSTS for each in self._watch.health().sources)
        if expected or len(found) < max(1, len(others)):
            why = "" if expected or not others else "Rejections cannot be appended to this source as it is written. "
            lost = "" if self._watch.journalled else " Without --state, a restart forgets it."
            address = shlex.quote(home.rstrip("/") + post_events.ROUTE)
            user = "--user any " if has_password else ""
            command = f"curl --fail-with-body {user}--data-binary @repair-{repair}.jsonl {address}"
            query = f"format=log&source={len(others) + 1}"
            found.append(RepairInstruction("posts", query, f"{why}Post it to this monitor.{lost}", command))
        return found


def _instruction_for(name: str, query: str, file: str) -> RepairInstruction:
    if kind_of_source(name) is SourceKind.KAFKA:
        address = TopicAddress.parse(name)
        command = shlex.join(["kcat", "-P", "-b", address.servers, "-t", address.topic, "-p", "0", "-l", file])
        return RepairInstruction(
            name, query, "Send each line as a message, all to one partition so that they stay in order.", command
        )
    advice = "Append it to the log. Its rows have the log's own format, and no header."
    return RepairInstruction(name, query, advice, f"cat {file} >> {shlex.quote(str(Path(name).absolute()))}")
