"""Parse `--until`, and cut a replay off at that position or time."""

from dataclasses import replace

import numpy as np

from er_monitor.errors import UsageError, quoted
from er_monitor.inputs.value_parsing import parse_time
from er_monitor.model import Batch

# A smaller number is a position; a larger one, epoch seconds or milliseconds.
EPOCH_FROM = 10**9


class ReplayCutoff:
    """The end of a replay: a position, or just before the first event that is later than a time."""

    def __init__(self, until: int | str | None) -> None:
        self.position = self.time = float("inf")
        self.reached = False
        if str(until).isdecimal() and int(str(until)) < EPOCH_FROM:
            self.position = int(str(until))
        elif until is not None:
            try:
                if str(until).startswith("-"):  # a negative position, which would parse as an epoch time
                    raise ValueError(until)
                self.time = parse_time(str(until))
            except ValueError:
                raise UsageError(f"--until takes a position or an ISO 8601 time, not {quoted(until)}") from None

    def clip(self, batch: Batch, position: int) -> Batch:
        """Return the part of a batch that lies before the end, and set `reached`. The batch starts after `position`."""
        count = int(min(len(batch.events), self.position - position))
        times = np.zeros(0) if batch.events.time is None else batch.events.time[:count]
        late = np.flatnonzero(times > self.time)
        count = int(late[0]) if len(late) else count
        self.reached = len(late) > 0 or position + count == self.position
        if not self.reached:
            return batch
        fields = None if batch.fields is None else batch.fields.filter(np.asarray(batch.fields["row"]) < count)
        invalid = [bad for bad in batch.invalid if bad.after < count]
        return replace(batch, events=batch.events[:count], invalid=invalid, fields=fields)
