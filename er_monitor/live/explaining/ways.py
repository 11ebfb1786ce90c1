"""How a repair gets into each kind of source."""

import shlex
from pathlib import Path

import pyarrow as pa

from er_monitor.inputs.sources.kafka.client import Address
from er_monitor.inputs.sources.kinds import Kind, kind_of_source
from er_monitor.live import posts
from er_monitor.live.explaining.log_rows import LogForm
from er_monitor.live.watch import POSTS, Watch
from er_monitor.outputs.pages.cluster_page import Way

PAIRS_TRIED = 100


class Ways:
    """Sources are numbered from 1, in the order of the command line."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._reading = watch, watch.reading()

    def sources(self) -> list[str]:
        """Their names. Posts are always among them."""
        return [*(each.name for each in self._watch.health().sources if each.name != POSTS), POSTS]

    def form(self, name: str) -> LogForm | None:
        """How this source spells a decision. None where rows cannot be added to it, or its format is not known yet."""
        cutoff, inputs = self._watch.recorder.settings.cutoff, self._watch.health().context.inputs
        seen = next((each.columns for each in inputs if each.path == name and "left" in each.columns), {})
        if name == POSTS or (kind := kind_of_source(name)) is Kind.KAFKA:
            return LogForm.of_json(self._reading, cutoff, seen)
        return LogForm.of_file(Path(name), self._reading, cutoff, seen) if kind is Kind.TEXT_FILE else None

    def offered(self, pairs: pa.Table, home: str, has_password: bool) -> list[Way]:
        """A way for each source that can take these rejections. If some source cannot, a post stands in for it."""
        found, (*others, _) = [], self.sources()
        for number, name in enumerate(others, 1):
            if (form := self.form(name)) and form.can_reject(pairs[:PAIRS_TRIED]):
                found.append(_into(name, f"format=log&source={number}", form))
        expected = any(each.name == POSTS for each in self._watch.health().sources)
        if expected or len(found) < max(1, len(others)):
            why = "" if expected or not others else "Rejections cannot be appended to this source as it is written. "
            lost = "" if self._watch.recorder.journal else " Without --state, a restart forgets it."
            address = shlex.quote(home.rstrip("/") + posts.ROUTE)
            command = f"curl --fail-with-body {'--user any ' * has_password}--data-binary @repair.jsonl {address}"
            query = f"format=log&source={len(others) + 1}"
            found.append(Way("posts", query, f"{why}Post it to this monitor.{lost}", command))
        return found


def _into(name: str, query: str, form: LogForm) -> Way:
    if kind_of_source(name) is Kind.KAFKA:
        address = Address.parse(name)
        command = shlex.join(["kcat", "-P", "-b", address.servers, "-t", address.topic, "-p", "0", "-l", form.file])
        return Way(
            name, query, "Send each line as a message, all to one partition so that they stay in order.", command
        )
    advice = "Append it to the log. Its rows have the log's own format, and no header."
    return Way(name, query, advice, f"cat {form.file} >> {shlex.quote(str(Path(name).absolute()))}")
