"""A sparse record-by-term matrix of the values and words in records' fields."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from er_monitor.analysis.causes.field_lookup import normalise_values
from er_monitor.model import Array

# Only so much of a value is split into words, which bounds the memory that long texts take.
CHARACTERS_SPLIT = 500
_BETWEEN_WORDS = r'[,;:/|()\[\]{}"@]'
_AROUND_WORDS = ".-_'!?*#&+"


def _incidence(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def words_of(values: pa.StringArray) -> tuple[Array, pa.StringArray]:
    """Split values into words. Return the index of each word's value, and the words. Dates and phones stay whole.

    >>> words_of(pa.array(["smith, j. (1900-01-01)", "unknown@mail.org"]))[1].to_pylist()
    ['smith', 'j', '1900-01-01', 'unknown', 'mail.org']
    """
    spaced = pc.replace_substring_regex(pc.utf8_slice_codeunits(values, 0, CHARACTERS_SPLIT), _BETWEEN_WORDS, " ")
    split = pc.utf8_split_whitespace(spaced)
    words = pc.utf8_trim(split.flatten(), _AROUND_WORDS)
    real = pc.not_equal(words, "")
    return pc.list_parent_indices(split).filter(real).to_numpy(), words.filter(real)


@dataclass(frozen=True)
class TermMatrix:
    """Which records have which terms. A term is a whole value of one field, or a word in it. Case is ignored."""

    fields: pa.Table
    values: Array  # int, (fields, records): the term that is the whole value, or -1
    held: sparse.csr_array  # bool, (records, terms): whether the record has the term
    text: pa.ChunkedArray  # of each term, in lower case
    field: Array  # int, (terms,): the column that each term is from
    is_word: Array  # bool, (terms,)

    @classmethod
    def of(cls, fields: pa.Table) -> Self:
        """Build the matrix from a table with a text column for each field. There must be at least one column."""
        values, blocks, texts = [], [], []
        start = 0
        for column in fields.columns:
            lower = normalise_values(column.combine_chunks())
            coded = pc.if_else(pc.equal(lower, ""), None, lower).dictionary_encode()
            codes, distinct = coded.indices.fill_null(-1).to_numpy(), coded.dictionary
            given = np.flatnonzero(codes >= 0)
            whole = _incidence(given, codes[given], (len(codes), len(distinct)))
            parents, words = words_of(distinct)
            words = words.dictionary_encode()
            blocks += [
                whole,
                whole @ _incidence(parents, words.indices.to_numpy(), (len(distinct), len(words.dictionary))),
            ]
            texts += [distinct, words.dictionary]
            values.append(np.where(codes >= 0, codes + start, -1))
            start += len(distinct) + len(words.dictionary)
        block = np.repeat(np.arange(len(texts)), list(map(len, texts)))
        held = sparse.hstack(blocks, "csr")
        held.sort_indices()
        return cls(fields, np.array(values), held, pa.chunked_array(texts), block // 2, block % 2 == 1)

    def counts(self, rows: Array) -> Array:
        """Count, for each term, the records among `rows` that have it."""
        return np.bincount(self.held[rows].indices, minlength=len(self.field))
