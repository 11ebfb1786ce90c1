"""The values and words that records hold, as sparse tables of record by term."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from er_monitor.analysis.causes.lookup import folded
from er_monitor.model import Array

# Only so much of a value is split into words, which bounds the memory that long texts take.
CHARACTERS_SPLIT = 500
_BETWEEN_WORDS = r'[,;:/|()\[\]{}"@]'
_AROUND_WORDS = ".-_'!?*#&+"


def _ones(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def words_of(values: pa.StringArray) -> tuple[Array, pa.StringArray]:
    """Every word of these values, in order, and the value that each is from. Dates and phone numbers stay whole.

    >>> words_of(pa.array(["smith, j. (1900-01-01)", "unknown@mail.org"]))[1].to_pylist()
    ['smith', 'j', '1900-01-01', 'unknown', 'mail.org']
    """
    spaced = pc.replace_substring_regex(pc.utf8_slice_codeunits(values, 0, CHARACTERS_SPLIT), _BETWEEN_WORDS, " ")
    split = pc.utf8_split_whitespace(spaced)
    words = pc.utf8_trim(split.flatten(), _AROUND_WORDS)
    real = pc.not_equal(words, "")
    return pc.list_parent_indices(split).filter(real).to_numpy(), words.filter(real)


@dataclass(frozen=True)
class Terms:
    """A term is a whole value of one field, or a word in one field. Case is ignored."""

    fields: pa.Table
    values: Array  # by field and record: the term that is its whole value, or -1
    held: sparse.csr_array  # record by term
    text: pa.ChunkedArray  # of each term, in lower case
    field: Array  # of each term
    is_word: Array

    @classmethod
    def of(cls, fields: pa.Table) -> Self:
        """From a text column for each field, of which there is at least one."""
        values, blocks, texts, start = [], [], [], 0
        for column in fields.columns:
            lower = folded(column.combine_chunks())
            coded = pc.if_else(pc.equal(lower, ""), None, lower).dictionary_encode()
            codes, distinct = coded.indices.fill_null(-1).to_numpy(), coded.dictionary
            given = np.flatnonzero(codes >= 0)
            whole = _ones(given, codes[given], (len(codes), len(distinct)))
            parents, words = words_of(distinct)
            words = words.dictionary_encode()
            blocks += [whole, whole @ _ones(parents, words.indices.to_numpy(), (len(distinct), len(words.dictionary)))]
            texts += [distinct, words.dictionary]
            values.append(np.where(codes >= 0, codes + start, -1))
            start += len(distinct) + len(words.dictionary)
        block = np.repeat(np.arange(len(texts)), list(map(len, texts)))
        held = sparse.hstack(blocks, "csr")
        held.sort_indices()
        return cls(fields, np.array(values), held, pa.chunked_array(texts), block // 2, block % 2 == 1)

    def counts(self, rows: Array) -> Array:
        """How many of these records hold each term."""
        return np.bincount(self.held[rows].indices, minlength=len(self.field))
