"""Run the checks of the records for lost matches, and turn their results into entries."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

from er_monitor.analysis.lost_matches.field_agreement import field_agreement
from er_monitor.analysis.lost_matches.record_coverage import record_coverage
from er_monitor.core.detector.alerts import LOST_MATCHES
from er_monitor.core.view import View
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.model import FieldAgreement, RecordCoverage

MOST_EXPLAINED = 10  # of the latest alerts


class LossChecks:
    """Checks one engine against the records, as often as it is asked to.

    Args:
        records: The table of records, and the fields that came in events.
    """

    def __init__(self, records: RecordFields) -> None:
        self._records = records
        self._reached = 0  # the rows up to the last that the log had, at the previous check
        self._explained: set[str] = set()  # ids of alerts

    def coverage(
        self, view: View, lock: AbstractContextManager[object] | None = None, settled: bool = True
    ) -> RecordCoverage | None:
        """Compare the table with the log. None if there is no table, or the log's rows are in no order of arrival.

        Unless the log is `settled`, a batch may be half written, so only rows that it had passed before are judged.
        """
        with lock or nullcontext():
            is_followed = view.snapshot().match_rate.recent is not None
        if not (is_followed and self._records.has_table):
            return None
        most_rows = None if settled else self._reached
        found, self._reached = record_coverage(view, self._records.table_numbers, lock or nullcontext(), most_rows)
        return None if most_rows == 0 else found

    def agreements(self, view: View, lock: AbstractContextManager[object] | None = None) -> Iterator[FieldAgreement]:
        """Yield the fields' agreement for each new alert on lost matches, unless the log has its own gamma_ columns."""
        with lock or nullcontext():
            wanted = self._records.has_fields and not view.has_agreement_levels
            alerts = [alert for alert in view.snapshot().alerts if alert.kind == LOST_MATCHES] if wanted else []
        for alert in alerts[-MOST_EXPLAINED:]:
            if alert.id not in self._explained:
                if found := field_agreement(view, self._records, alert, lock or nullcontext()):
                    yield found
                self._explained.add(alert.id)

    def at_end(self, view: View, whole: bool = True) -> Iterator[RecordCoverage | FieldAgreement]:
        """Yield the entries for a finished log. Apply each before taking the next. One that was cut is not `whole`."""
        if whole and (coverage := self.coverage(view)):
            yield coverage
        yield from self.agreements(view)
