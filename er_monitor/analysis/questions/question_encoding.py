"""Questions, their answers, and the ticket: one cell of a sheet that encodes a question and its sampling weights.

All that an estimate needs travels in the ticket. A spreadsheet may sort the rows, round numbers and turn the id `007`
into 7, but it leaves a long word alone; and the person who answers can read no hint from it.
"""

import struct
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from er_monitor.model import Gold, PairGold

Pair = tuple[str, str]

PRECISION, SUSPECTS, RECALL = TOPICS = "precision", "suspects", "recall"

# The fields that a ticket holds, by its first two characters: those of the draw, those of the question, and the layout
# of both followed by the length of the left id. The letter keeps a spreadsheet from seeing a formula or a number.
_DRAW_1 = "run", "against", "records", "clusters", "joined", "parted", "kept", "asked", "mark"
_QUESTION_1 = "parted", "rank", "pair_share", "record_share", "chance", "pool"
_VERSIONS = {
    "q1": (_DRAW_1, _QUESTION_1, struct.Struct("<QQIIQQQII" + "?IddfI" + "H")),
    "q2": (
        (*_DRAW_1, "about", "threshold", "against_threshold", "searched", "reach"),
        (*_QUESTION_1, "compared", "cluster_size"),
        struct.Struct("<QQIIQQQIIBdd?f" + "?IddfI?I" + "H"),
    ),
}
_VERSION = "q2"
_CHECK_BYTES = 4


def unordered(left: str, right: str) -> Pair:
    """Return the two ids in sorted order, which is the key of a pair."""
    return (left, right) if left <= right else (right, left)


@dataclass(frozen=True)
class SheetDraw:
    """The description of one random draw of questions, which they all share. A sheet about recall has two."""

    run: int  # the fingerprint of the clusters
    against: int  # that of the earlier run's, or 0 if the sheet is about one run
    records: int  # of two runs, those that both hold
    clusters: int
    joined: int  # how many pairs the run joins (and the earlier one does not)
    parted: int = 0  # how many only the earlier one joins. For recall, how many the questions stand for
    kept: int = 0  # how many both join
    asked: int = 0
    mark: int = 0  # a checksum of the pairs, which tells two sheets about the same clusters apart
    about: str = PRECISION  # one of TOPICS. A draw from a change has PRECISION
    threshold: float | None = None  # the run's --threshold, if one was given and the ticket records it
    against_threshold: float | None = None
    searched: bool = False  # for recall, whether the records were searched for look-alikes
    reach: float = 0.0  # the share of known matches that the search found

    def options(self) -> str:
        """Return the flags that give `replay` or `diff` the runs that were asked about, each after a space."""
        flags = {"--threshold": self.threshold}
        if self.against and self.against_threshold != self.threshold:
            flags = {"--threshold": self.against_threshold, "--after-threshold": self.threshold}
        given = {flag: value for flag, value in flags.items() if value is not None}
        return "".join(f" {flag} {np.format_float_positional(value, trim='-')}" for flag, value in given.items())


@dataclass(frozen=True)
class Question:
    """A pair to answer, with its sampling weights."""

    draw: SheetDraw
    left: str
    right: str
    parted: bool = False  # whether the run keeps its records apart
    rank: int = 0  # its place in the stratified order
    pair_share: float = 0.0  # the share of the parted or of the joined pairs that it stands for
    record_share: float = 0.0  # the same, with pairs weighted as B-cubed weights them
    chance: float = 0.0  # with which it was drawn from its block; 0 if that was a block of a pool
    pool: int = 0  # the size of that pool, or 0 if every pair was listed
    compared: bool = False  # for recall, whether the matcher rejected a pair between the two clusters
    cluster_size: int = 0  # for a suspect, its size when it was asked about

    @property
    def pair(self) -> Pair:
        """The key of its answer in `Answers.same`."""
        return unordered(self.left, self.right)

    def ticket(self) -> str:
        """Encode the question as one word of letters, digits, `-` and `_`."""
        of_draw, of_question, layout = _VERSIONS[_VERSION]
        shared = vars(self.draw) | {"about": TOPICS.index(self.draw.about)}
        numbers = [*(shared[name] for name in of_draw), *(vars(self)[name] for name in of_question)]
        left = self.left.encode()
        body = layout.pack(*(np.nan if each is None else each for each in numbers), len(left))
        body += left + self.right.encode()
        return _VERSION + urlsafe_b64encode(_check(_VERSION, body) + body).decode().rstrip("=")

    @classmethod
    def from_ticket(cls, ticket: str) -> Self | None:
        """Decode a ticket of any version. Return None if it is damaged."""
        try:
            of_draw, of_question, layout = _VERSIONS[ticket[:2]]
            packed = urlsafe_b64decode(ticket[2:] + "==")
            body = packed[_CHECK_BYTES:]
            *numbers, length = (None if np.isnan(float(each)) else each for each in layout.unpack_from(body))
            ids = body[layout.size :]
            left, right = ids[:length].decode(), ids[length:].decode()
        except (KeyError, ValueError, struct.error):
            return None
        if packed[:_CHECK_BYTES] != _check(ticket[:2], body):
            return None
        shared: dict[str, Any] = dict(zip(of_draw, numbers, strict=False))
        own: dict[str, Any] = dict(zip(of_question, numbers[len(of_draw) :], strict=True))
        shared["about"] = TOPICS[shared.get("about", 0)]
        return cls(SheetDraw(**shared), left, right, **own)


def _check(version: str, body: bytes) -> bytes:
    return zlib.crc32(body, list(_VERSIONS).index(version)).to_bytes(_CHECK_BYTES)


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
        return PairGold(left, right, np.array(list(self.same.values()), bool), from_answers=True)

    def added_to(self, gold: Gold | PairGold | None) -> PairGold | None:
        """Return the pair gold that results from these answers. None for entity gold, or with no answers.

        Answers overrule the gold on its own pairs. They are no random sample, so they add no pair to a sample of pairs.
        """
        if not self.same or isinstance(gold, Gold):
            return None
        own = self.labelled_pairs()
        if gold is None or gold.from_answers:
            return own
        if gold.exhaustive:
            left, right = pa.concat_arrays([gold.left, own.left]), pa.concat_arrays([gold.right, own.right])
            return PairGold(left, right, np.append(gold.match, own.match), exhaustive=True)
        listed = zip(gold.left.to_pylist(), gold.right.to_pylist(), gold.match.tolist(), strict=True)
        match = [self.same.get(unordered(left, right), label) for left, right, label in listed]
        return replace(gold, match=np.array(match, bool))
