"""Receipts of posts that came with an `Idempotency-Key`, by which a repeated post is recognised."""

import hashlib
from typing import NamedTuple

RECEIPTS_KEPT = 100_000


class Receipt(NamedTuple):
    """A row of the journal's table `receipts`. It holds nothing of the events, and the key only as a digest."""

    key: bytes
    checksum: int  # the CRC-32 of the body
    events: int
    position: int  # after its last event


def digest_of(key: str) -> bytes:
    """Return the digest that is stored in place of a key, as a key may be made of record ids."""
    return hashlib.blake2b(key.encode(errors="surrogateescape"), digest_size=16).digest()
