"""Questions, their answers, and the ticket: one cell of a sheet that encodes a question and its sampling weights.

All that an estimate needs travels in the ticket. A spreadsheet may sort the rows, round numbers and turn the id `007`
into 7, but it leaves a long word alone; and the person who answers can read no hint from it.
"""

import struct
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from er_monitor.model import Gold, PairGold

Pair = tuple[str, str]

# The letter keeps a spreadsheet from seeing a formula or a number. The digit is the format's version.
_PREFIX = "q1"
_NUMBERS = struct.Struct("<QQIIQQQII" + "?IddfI" + "H")  # the draw, the question, the length of the left id
_CHECK_BYTES = 4


def unordered(left: str, right: str) -> Pair:
    """Return the two ids in sorted order, which is the key of a pair."""
    return (left, right) if left <= right else (right, left)


@dataclass(frozen=True)
class SheetDraw:
    """The description of one drawn sheet, which all its questions share."""

    run: int  # the fingerprint of the clusters
    against: int  # that of the earlier run's, or 0 if the sheet is about one run
    records: int  # of two runs, those that both hold
    clusters: int
    joined: int  # how many pairs the run joins (and the earlier one does not)
    parted: int  # how many only the earlier one joins
    kept: int  # how many both join
    asked: int
    mark: int  # a checksum of the pairs, which tells two sheets about the same clusters apart


@dataclass(frozen=True)
class Question:
    """A pair to answer, with its sampling weights."""

    draw: SheetDraw
    parted: bool  # whether it is one of the parted pairs, not of the joined ones
    rank: int  # its place in the stratified order
    pair_share: float  # the share of those pairs that it stands for
    record_share: float  # the same, with pairs weighted as B-cubed weights them
    chance: float  # with which it was drawn from its block; 0 if that was a block of a pool
    pool: int  # the size of that pool, or 0 if every pair was listed
    left: str
    right: str

    @property
    def pair(self) -> Pair:
        """The key of its answer in `Answers.same`."""
        return unordered(self.left, self.right)

    def ticket(self) -> str:
        """Encode the question as one word of letters, digits, `-` and `_`."""
        left, right = self.left.encode(), self.right.encode()
        own = self.parted, self.rank, self.pair_share, self.record_share, self.chance, self.pool
        body = _NUMBERS.pack(*vars(self.draw).values(), *own, len(left)) + left + right
        return _PREFIX + urlsafe_b64encode(_check(body) + body).decode().rstrip("=")

    @classmethod
    def from_ticket(cls, ticket: str) -> Self | None:
        """Decode a ticket. Return None if it is damaged."""
        try:
            packed = urlsafe_b64decode(ticket.removeprefix(_PREFIX) + "==")
            body = packed[_CHECK_BYTES:]
            *numbers, length = _NUMBERS.unpack_from(body)
            ids = body[_NUMBERS.size :]
            left, right = ids[:length].decode(), ids[length:].decode()
        except (ValueError, struct.error):
            return None
        if packed[:_CHECK_BYTES] != _check(body):
            return None
        *shared, parted, rank, pair_share, record_share, chance, pool = numbers
        return cls(SheetDraw(*shared), parted, rank, pair_share, record_share, chance, pool, left, right)


def _check(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECK_BYTES)


@dataclass(frozen=True)
class Answers:
    """The questions of one or more sheets, and the answers to them."""

    questions: tuple[Question, ...]  # each once; those of deleted rows are absent
    same: Mapping[Pair, bool]  # every clear answer, also to pairs that someone added

    @property
    def draws(self) -> list[SheetDraw]:
        """The distinct draws of the questions: one for each sheet."""
        return list(dict.fromkeys(question.draw for question in self.questions))

    def labelled_pairs(self) -> PairGold:
        """Return the yes and no answers as pair gold, which is valid for any clusters."""
        left, right = (pa.array([pair[end] for pair in self.same], pa.string()) for end in (0, 1))
        return PairGold(left, right, np.array(list(self.same.values()), bool))

    def added_to(self, gold: Gold | PairGold | None) -> PairGold | None:
        """Return pair gold with the answers added, which win a conflict. None for entity gold, or with no answers."""
        if not self.same or isinstance(gold, Gold):
            return None
        own = self.labelled_pairs()
        if gold is None:
            return own
        left, right = pa.concat_arrays([gold.left, own.left]), pa.concat_arrays([gold.right, own.right])
        return PairGold(left, right, np.append(gold.match, own.match), gold.exhaustive)
