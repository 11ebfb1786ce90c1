"""What is remembered of a post that came with an `Idempotency-Key`."""

import hashlib
from typing import NamedTuple

RECEIPTS_KEPT = 100_000


class Receipt(NamedTuple):
    """A row of the journal's table `receipts`. It holds nothing of the events, and the key only as a digest."""

    key: bytes
    body: int  # a CRC-32
    events: int
    position: int  # after its last event


def digest_of(key: str) -> bytes:
    """Keys are the sender's text, and may well be made of ids."""
    return hashlib.blake2b(key.encode(errors="surrogateescape"), digest_size=16).digest()
