"""Keyed hashes of the values of limited fields, which can be compared and stored but not read back.

A plain hash of a phone number could be reversed by trying every phone number, so the hash has a secret key.
"""

import hashlib
import os
import secrets
from pathlib import Path

import numpy as np
import pyarrow as pa

from er_monitor.analysis.causes.field_lookup import normalise_values
from er_monitor.errors import StateError
from er_monitor.model import KEY_FILE

SECRET_VARIABLE = "ER_MONITOR_FIELD_SECRET"
_SALT_BYTES = 32


def _key(salt: bytes) -> tuple[bytes, bytes]:
    """Derive the key from the salt and the secret, with a check value that shows whether the secret has changed."""
    both = hashlib.blake2b(os.fsencode(os.environ.get(SECRET_VARIABLE, "")), key=salt).digest()
    return both[:32], both[32:]


def _write(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def key_of(folder: Path | None, create: bool) -> bytes:
    """Return the digest key of a state folder, derived from its stored salt and the environment's secret.

    Args:
        folder: The state folder. With None, the key is random.
        create: Whether to store a new salt if the folder has none. Otherwise the key is then random.

    Raises:
        StateError: The key file cannot be used, or the secret has changed.
    """
    salt = secrets.token_bytes(_SALT_BYTES)
    if folder is None:
        return salt
    path = folder / KEY_FILE
    try:
        if not path.exists():
            if not create:
                return salt
            _write(path, salt + _key(salt)[1])
        stored = path.read_bytes()
    except OSError as error:
        raise StateError(f"{path}: cannot be used: {error.strerror}") from None
    key, check = _key(stored[:_SALT_BYTES])
    if check != stored[_SALT_BYTES:]:
        raise StateError(
            f"{path}: {SECRET_VARIABLE} is not as it was when this folder first took --one-per-entity, or the file is "
            "damaged, so new values cannot be compared with the stored ones. Restore it, or start a new folder"
        )
    return key


def digests(values: pa.StringArray, key: bytes) -> pa.UInt64Array:
    """Hash each value, ignoring case. An empty value gives 0, and a null stays null.

    >>> one, same, empty, unknown = digests(pa.array(["Ann", "ann", "", None]), b"key").to_pylist()
    >>> one == same != 0, empty, unknown
    (True, 0, None)
    """
    coded = normalise_values(values).dictionary_encode()
    keyed = hashlib.blake2b(key=key, digest_size=8)

    def digest(value: bytes) -> bytes:
        hashed = keyed.copy()
        hashed.update(value)
        return hashed.digest() if value else bytes(8)

    distinct = coded.dictionary.cast(pa.binary()).to_numpy(zero_copy_only=False)
    return pa.array(np.frombuffer(b"".join(map(digest, distinct)), "<u8")).take(coded.indices)
