"""The result objects of the Python API. They display in a notebook, and give their tables as Arrow."""

import os
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import fields
from html import escape
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from er_monitor.analysis.comparison.diff import Diff
from er_monitor.analysis.measures.wrong_links import WrongLink, WrongLinks
from er_monitor.analysis.overview.cluster_lists import cluster_table, worst_clusters
from er_monitor.analysis.overview.derived_notices import gold_records
from er_monitor.analysis.overview.summary import Summary
from er_monitor.core.view import View
from er_monitor.errors import UsageError, quoted
from er_monitor.inputs.sources.staged_upload import staged
from er_monitor.json_conversion import Json, to_json
from er_monitor.model import Gold
from er_monitor.offline.report_folder import Audit, create_out_folder


def _framed(headline: str, page: str) -> str:
    """Wrap a report in an iframe, where its styles and scripts cannot touch the notebook.

    A notebook that is not trusted drops the frame, so the headline stands outside it too.
    """
    style = "width: 100%; height: 720px; border: 0; background: white"
    frame = f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(page)}"></iframe>'
    return f"<p><b>{escape(headline)}</b></p>{frame}"


def _flat(row: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if name in ("ec", "ed") and isinstance(value, Mapping):
            yield f"{prefix}max_{name}", max(map(int, value), default=None)
        elif isinstance(value, Mapping):
            yield from _flat(dict(value), f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _table(rows: list[Json]) -> pa.Table:
    flat = [dict(_flat(row)) for row in rows]
    return pa.table({name: [row.get(name) for row in flat] for name in dict.fromkeys(n for row in flat for n in row)})


class _CopiedWhole:
    """A base for results that pickle as plain data. `copy` would use that pickled form too, and lose the methods."""

    def __copy__(self) -> Self:
        duplicate = type(self).__new__(type(self))
        vars(duplicate).update(vars(self))
        if isinstance(self, dict) and isinstance(duplicate, dict):
            duplicate.update(self)
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = self.__copy__()  # its attributes never change, so they are shared
        if isinstance(duplicate, dict):
            duplicate.update(deepcopy(dict(duplicate), memo))
        return duplicate


class Result(_CopiedWhole, dict[str, Any]):
    """A dict of what a command prints with `--json`. It is pickled as a plain dict."""

    def __init__(self, command: str, result: object) -> None:
        super().__init__(to_json(result))
        self._command = command
        self._result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def table(self, key: str) -> pa.Table:
        """Return one of the result's lists as a table, with nested values as columns of their own.

        Args:
            key: The list's key, such as `thresholds` or `runs`. A `diff` also has `changes` and `stable_ids`, which
                are the rows of the CSV files with those names.

        Raises:
            UsageError: The result has no such list.

        >>> from er_monitor import sweep
        >>> sweep(log, gold=gold).table("thresholds").select(["threshold", "max_ec", "observed.pair_f1"]).to_pylist()[0]
        {'threshold': 0.6, 'max_ec': 2, 'observed.pair_f1': 0.5}
        """
        if isinstance(self._result, Diff) and key in ("changes", "stable_ids"):
            return self._result.id_tables.changes if key == "changes" else self._result.id_tables.stable_ids
        tables = {name: rows for name, rows in self.items() if isinstance(rows, list)}
        if "units" in self:
            tables["units"] = [{"name": name} | unit for name, unit in self["units"].items()]
        if key not in tables:
            raise UsageError(f"this result has no table {quoted(key)}; it has {', '.join(tables)}")
        return _table([row if isinstance(row, dict) else {key: row} for row in tables[key]])

    def _repr_html_(self) -> str | None:
        from er_monitor.outputs import html

        if self._command == "sample":
            return None
        headline = f"{self._command}: {self['verdict']}" if "verdict" in self else self._command
        return _framed(headline, html.render(self._command, html.Provenance([]), result=self._result))


class ClusterCount(int):
    """The number of clusters, which can also be called to get the table of `record`, `cluster` and `size`."""

    _table: Callable[[], pa.Table]

    @classmethod
    def of(cls, count: int, table: Callable[[], pa.Table]) -> Self:
        clusters = cls(count)
        clusters._table = table
        return clusters

    def __call__(self) -> pa.Table:
        return self._table()

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class AuditResult(_CopiedWhole, Summary):
    """The summary of a log, with methods that give its tables and its report. It is pickled as the summary alone.

    The tables are read from the engine on demand. After a `Monitor` takes more events, asking an older result
    for one raises `UsageError`.
    """

    _audit: Audit
    _applied: int

    def __init__(self, audit: Audit) -> None:
        own = {"clusters": ClusterCount.of(audit.summary.clusters, lambda: cluster_table(self._view))}
        vars(self).update(vars(audit.summary) | own, _audit=audit, _applied=audit.run.entries_applied)

    def __reduce__(self) -> tuple[Any, ...]:
        return Summary, tuple(getattr(self._audit.summary, each.name) for each in fields(Summary))

    def __repr__(self) -> str:
        return f"<audit: {self.verdict}; {self.records:,} records in {self.clusters:,} clusters>"

    @property
    def _current(self) -> Audit:
        if self._audit.run.entries_applied != self._applied:
            raise UsageError("the monitor has moved on since this snapshot; take a new one")
        return self._audit

    @property
    def _view(self) -> View:
        return self._current.run.view

    def to_dict(self) -> Json:
        """Return the object that `replay --json` prints."""
        return self._audit.summary.to_dict()

    def worst_clusters(self, count: int = 20) -> pa.Table:
        """Return a table of the clusters with the highest EC and of the largest, up to `count`."""
        return _table(to_json(worst_clusters(self._view, count)))

    def _links(self) -> WrongLinks:
        if not (links := self._current.wrong_links):
            raise UsageError("wrong links can be told only with gold or answers")
        return links

    def false_links(self) -> pa.Table:
        """Return the links that the labels call false, as in `false_links.csv`. It needs gold or answers."""
        return _link_table(self._links().false.rows)

    def missed_links(self) -> pa.Table:
        """Return the true pairs that no link joins, as in `missed_links.csv`. It needs gold or answers."""
        return _link_table(self._links().missed.rows)

    def unseen_gold(self) -> pa.Table:
        """Return the gold records that the log never names, with their entities where the gold has any."""
        view = self._view
        records = gold_records(view)
        unseen = records[view.is_unseen(records)]
        entities = (
            view.gold.names.take(view.entity_of(unseen)) if isinstance(view.gold, Gold) else pa.nulls(len(unseen))
        )
        return pa.table({"record": view.names(unseen), "entity": entities})

    def report(self, folder: str | os.PathLike[str]) -> None:
        """Write the files of `replay --out` into a folder, which is made if needed."""
        with staged(folder) as local:
            self._current.write(create_out_folder(local) or Path())

    def _repr_html_(self) -> str:
        from er_monitor.outputs import html
        from er_monitor.outputs.pages.summary_page import headline

        return _framed(headline(self, self.context), html.audit_html(self._audit.overview, html.Provenance([])))


def _link_table(rows: list[WrongLink]) -> pa.Table:
    return pa.table({name: [row[at] for row in rows] for at, name in enumerate(WrongLink._fields)})
