"""A search for clusters whose records look alike, which does not depend on the matcher.

A record is a TF-IDF vector of the trigrams of its fields, and a cluster is the mean of its records. Similarity is the
cosine. `sparse_dot_topn` finds the nearest clusters, among one slice of the run at a time, so memory stays bounded.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn

from er_monitor.analysis.causes.field_lookup import FieldLookup, normalise_values
from er_monitor.core.view import View
from er_monitor.errors import InputError
from er_monitor.model import Array
from er_monitor.notices import log

NEIGHBOURS = 20  # the clusters that are found for each query
LOOK_ALIKES = 30  # the records that are listed beyond those of the nearest cluster

_HASH_BITS = 18
_CHARACTERS_PER_FIELD = 500
_RECORDS_PER_CENTROID = 200  # a larger cluster is represented by this many, evenly spaced
_RECORDS_FOR_IDF = 50_000
_BYTES_PER_SLICE = 3_000_000  # of text
_SECONDS_PER_MESSAGE = 3

# A trigram that is this common says little, and costs most of the time. Small tables keep all theirs.
_COMMON_SHARE = 0.05
_COMMON_RECORDS = 2000


@dataclass(frozen=True)
class Population:
    """The records of a run, and the rows of `--records` that its log never names, each of which is a cluster of one.

    Records are sorted by cluster, and clusters are numbered from 0. So neither has the number that it has in the view.
    """

    ids: pa.StringArray
    size: Array  # int64 (clusters,)
    cluster_in_view: Array  # int (clusters in the log,), rising. These clusters come first

    @classmethod
    def of(cls, view: View, uncompared: pa.StringArray) -> Self:
        """List the view's live records, and then the `uncompared` ids."""
        live = view.live_records()
        live = live[np.argsort(view.cluster_of(live), kind="stable")]
        clusters, size = np.unique(view.cluster_of(live), return_counts=True)
        ids = pa.concat_arrays([view.names(live).cast(pa.string()), uncompared.cast(pa.string())])
        return cls(ids, np.append(size, np.ones(len(uncompared), np.int64)), clusters)

    @cached_property
    def first(self) -> Array:
        """The first record of each cluster."""
        return np.cumsum(self.size) - self.size

    def cluster(self, in_view: Array) -> Array:
        """Translate the view's numbers of clusters that hold a live record."""
        return np.searchsorted(self.cluster_in_view, in_view)


class Neighbours(NamedTuple):
    """The nearest clusters of each query, nearest first. Both arrays have shape (queries, NEIGHBOURS)."""

    cluster: Array  # int64, -1 where fewer clusters share a trigram with the query
    similarity: Array  # float32, 0 there


def ranges(counts: Array) -> tuple[Array, Array]:
    """List the items of consecutive groups of these sizes: each item's group, and its place in that group."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


class RecordSearch:
    """Compares the records and clusters of a population by the text of their fields.

    Raises:
        InputError: If most of the log's records have no field values, as when the table spells ids in another way.
    """

    def __init__(self, population: Population, lookup: FieldLookup) -> None:
        self.population = population
        log.info("reading the fields of %s records", f"{len(population.ids):,}")
        self._fields = [_words(column.combine_chunks()) for column in lookup.fields_of(population.ids).columns]
        self._bytes = sum(
            (pc.binary_length(field).to_numpy() for field in self._fields), np.zeros(len(population.ids), np.int64)
        )
        self.has_text = self._bytes > 0
        in_log = self.has_text[: population.size[: len(population.cluster_in_view)].sum()]
        if 2 * in_log.sum() < len(in_log):
            raise InputError(
                f"look-alikes cannot be searched for: only {in_log.sum():,} of the log's {len(in_log):,} records have "
                "field values. Check that the ids and sources of --records are those of the log"
            )

    @cached_property
    def _idf(self) -> Array:
        """The weight of each hashed trigram: its inverse document frequency, squared so that rare codes stand out."""
        total = len(self._bytes)
        records = np.arange(0, total, 1 + total // _RECORDS_FOR_IDF)
        holders = np.zeros(2**_HASH_BITS)
        for some in _slices(self._bytes[records]):
            present = sum(_trigrams(field.take(records[some])) for field in self._fields)
            holders += np.bincount(sparse.csr_array(present).indices, minlength=len(holders))
        common = holders / len(records) > max(_COMMON_SHARE, _COMMON_RECORDS / total)
        return np.where(common, 0, np.log((1 + len(records)) / holders.clip(1)) ** 2).astype(np.float32)

    def vectors(self, records: Array) -> sparse.csr_array:
        """Return a unit row for each record. A field is divided by the root of its length, so no long one dominates."""
        total = sparse.csr_array((len(records), 2**_HASH_BITS), dtype=np.float32)
        for field in self._fields:
            values = field.take(records).dictionary_encode()
            weights = _trigrams(values.dictionary)
            weights.data = self._idf[weights.indices]
            weights.eliminate_zeros()
            total += _scaled(weights, 0.5)[values.indices.to_numpy()]
        return _scaled(total)

    def centroids(self, clusters: Array, without: Array | None = None) -> sparse.csr_array:
        """Return a unit row for each cluster, leaving out the record that `without` names for it."""
        size = self.population.size[clusters]
        taken = np.minimum(size, _RECORDS_PER_CENTROID)
        row, nth = ranges(taken)
        records = self.population.first[clusters][row] + nth * size[row] // taken[row]
        if without is not None:
            row, records = row[records != without[row]], records[records != without[row]]
        total = sparse.csr_array((len(clusters), 2**_HASH_BITS), dtype=np.float32)
        for some in _slices(self._bytes[records]):
            member = np.ones(len(some), np.float32), (row[some].astype(np.int32), np.arange(len(some), dtype=np.int32))
            total += sparse.csr_array(member, (len(clusters), len(some))) @ self.vectors(records[some])
        return _scaled(total)

    def similarities(self, left: Array, right: Array) -> Array:
        """Return the cosine of each pair of records: float32 (pairs,)."""
        found = np.zeros(len(left), np.float32)
        for some in _slices(self._bytes[left] + self._bytes[right]):
            records, index = np.unique([left[some], right[some]], return_inverse=True)
            vectors = self.vectors(records)
            one, other = index.reshape(2, -1)
            found[some] = (vectors[one] * vectors[other]).sum(axis=1)
        return found

    def nearest(self, queries: sparse.csr_array, own: Array) -> Neighbours:
        """Find the clusters nearest to each row of `queries`, other than its `own`. Progress is logged."""
        count = len(own)
        best = Neighbours(np.full((count, NEIGHBOURS), -1), np.zeros((count, NEIGHBOURS), np.float32))
        population = self.population
        last_message = time.monotonic()
        log.info("searching %s clusters for look-alikes", f"{len(population.size):,}")
        for clusters in _slices(np.add.reduceat(self._bytes, population.first)):
            index = sparse.csr_matrix(self.centroids(clusters).T)
            threads = min(os.cpu_count() or 1, 4)
            found = sp_matmul_topn(sparse.csr_matrix(queries), index, NEIGHBOURS + 1, n_threads=threads)
            row, nth = ranges(np.diff(found.indptr))
            cluster = np.pad(best.cluster, ((0, 0), (0, NEIGHBOURS + 1)), constant_values=-1)
            similarity = np.pad(best.similarity, ((0, 0), (0, NEIGHBOURS + 1)))
            other = clusters[found.indices] != own[row]
            at = row[other], NEIGHBOURS + nth[other]
            cluster[at], similarity[at] = clusters[found.indices[other]], found.data[other]
            order = np.argsort(-similarity, axis=1, kind="stable")[:, :NEIGHBOURS]
            best = Neighbours(np.take_along_axis(cluster, order, 1), np.take_along_axis(similarity, order, 1))
            if time.monotonic() > last_message + _SECONDS_PER_MESSAGE:
                last_message = time.monotonic()
                log.info("searched %d%% of the clusters", 100 * (clusters[-1] + 1) // len(population.size))
        return best

    def look_alikes(self, ids: pa.StringArray) -> list[list[str]]:
        """List for each record the members of the clusters that look most like it and its cluster, likeliest first.

        The nearest cluster is listed whole, up to the limit of a centroid, as it may be the rest of a large entity.
        """
        population = self.population
        records = pc.index_in(ids, population.ids).to_numpy()
        own = np.searchsorted(population.first, records, "right") - 1
        found = self.nearest(_scaled(self.vectors(records) + self.centroids(own)), own).cluster
        listed = []
        for clusters in found:
            clusters = clusters[clusters >= 0]
            size = np.minimum(population.size[clusters], _RECORDS_PER_CENTROID)
            row, nth = ranges(size)
            members = (population.first[clusters][row] + nth)[: LOOK_ALIKES + size[:1].sum()]
            listed.append(population.ids.take(members).to_pylist())
        return listed


def _slices(text_bytes: Array) -> Iterator[Array]:
    """Split the indices of these items into consecutive slices with a bounded amount of text."""
    slice_of = np.cumsum(text_bytes + 10) // _BYTES_PER_SLICE
    yield from filter(len, np.split(np.arange(len(text_bytes)), np.flatnonzero(np.diff(slice_of)) + 1))


def _words(values: pa.StringArray) -> pa.StringArray:
    """Keep the letters and digits of each value in lower case, with one space between words."""
    encoded = values.dictionary_encode()
    short = normalise_values(pc.utf8_slice_codeunits(encoded.dictionary, 0, _CHARACTERS_PER_FIELD))
    return pc.utf8_trim(pc.replace_substring_regex(short, r"[^\pL\pM\pN]+", " "), " ").take(encoded.indices)


def _trigrams(values: pa.StringArray) -> sparse.csr_array:
    """Return a row for each value, with a positive entry for the hash of each three consecutive bytes."""
    padded = pc.binary_join_element_wise("", values, "", " ")
    lengths = pc.binary_length(padded).to_numpy()
    text = np.frombuffer(padded.buffers()[2], np.uint8, lengths.sum()).astype(np.uint32)
    row, nth = ranges(lengths - 2)
    at = (np.cumsum(lengths) - lengths)[row] + nth
    hashes = (text[at] << 16 | text[at + 1] << 8 | text[at + 2]) * np.uint32(2654435761) >> 32 - _HASH_BITS
    entries = np.ones(len(row), np.float32), (row.astype(np.int32), hashes.astype(np.int32))
    return sparse.csr_array(entries, (len(values), 2**_HASH_BITS))


def _scaled(rows: sparse.csr_array, power: float = 1) -> sparse.csr_array:
    """Divide each row, in place, by its Euclidean length to this power."""
    lengths = np.sqrt(rows.power(2).sum(axis=1))
    rows.data /= np.repeat(lengths**power, np.diff(rows.indptr))
    return rows
