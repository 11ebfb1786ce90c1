"""Each field's variation and homonymy rates over a run. They need no gold.

Much variation means that true duplicates differ in the field, or that clusters are too large. Much homonymy means
that the field does not tell entities apart, or that they are split over several clusters.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.causes.field_lookup import normalise_values
from er_monitor.analysis.causes.results import FieldRates
from er_monitor.core.snapshot import ratio
from er_monitor.model import Array


def _hashes(column: pa.StringArray) -> Array:
    """Hash each normalised value to an int64. The hash of "" is 0."""
    coded = normalise_values(column).dictionary_encode()
    distinct = coded.dictionary.to_numpy(zero_copy_only=False)
    return np.fromiter(map(hash, distinct), np.int64, len(distinct))[coded.indices.to_numpy()]


def _rates(field: str, values: Array, cluster: Array) -> FieldRates:
    given = (values != 0) & (cluster >= 0)
    value = pa.array(values[given]).dictionary_encode().indices.to_numpy().astype(np.int64)
    value, cluster = np.divmod(np.unique(value << 32 | cluster[given]), 2**32)  # each value once for each cluster
    values_each = np.bincount(cluster)
    sharing = np.count_nonzero(np.bincount(cluster[np.bincount(value)[value] > 1]))
    clusters = int(np.count_nonzero(values_each))
    return FieldRates(field, clusters, ratio(int((values_each > 1).sum()), clusters), ratio(int(sharing), clusters))


def field_rates(pieces: Iterable[tuple[Array, pa.Table]], cluster: Array) -> list[FieldRates]:
    """Compute the rates of every field.

    Args:
        pieces: Record numbers and their fields, as `FieldLookup.scan` yields them.
        cluster: int, (records,): the cluster of each record, or -1 for one to leave out.
    """
    values: dict[str, Array] = {}
    for records, fields in pieces:
        for name in fields.column_names:
            if name not in values:
                values[name] = np.zeros(len(cluster), np.int64)
            given = pc.is_valid(fields[name]).to_numpy() & (records < len(cluster))
            values[name][records[given]] = _hashes(fields[name].filter(given).combine_chunks())
    return [_rates(name, column, cluster) for name, column in values.items()]
