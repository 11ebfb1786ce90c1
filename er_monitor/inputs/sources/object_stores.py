"""Objects at s3://, gs:// and abfs:// URLs, with the part of the `pathlib.Path` interface that reading needs."""

import errno
import io
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from time import sleep
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import parse_qsl, quote, unquote

import pyarrow as pa
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from er_monitor.errors import SourceUnavailable, UsageError
from er_monitor.inputs.sources.read_ahead import in_background
from er_monitor.inputs.sources.sql.address import table_address

_ADDRESS = re.compile(r"(s3a?|gc?s|abfss?)://(?:([^/?:]*:[^?@]*|[^/?@]*)@)?([^/?@]*)/?([^?]*)(?:\?(.*))?", re.I | re.S)
_SCHEMES = {"s3a": "s3", "gcs": "gs"}
_SECRET_OPTION = re.compile(r"sig|secret|token|key|password", re.I)
_REFUSED = re.compile(
    r"denied|forbidden|signature|access.?key|authenticat|authoriz|permission|credential|expired", re.I
)

# An object up to this size is fetched in one request, and a larger one in ranges.
WHOLE_BYTES = 8 * 2**20
PREFETCHED_OBJECTS = 8
# A failed read or write is retried for this long. A store that is silent for SILENCE_SECONDS has failed.
RETRY_SECONDS = 30
SILENCE_SECONDS = 10

Result = TypeVar("Result")
Part = TypeVar("Part")


class StoreError(SourceUnavailable, OSError):
    """An object store failed or refused a request. It is an `OSError`, so handlers of disk errors catch it too."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name}: {cause}")
        self.filename = name
        self.strerror = self.cause = cause

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}"

    def __reduce__(self) -> tuple[type[Self], tuple[str, str | None]]:
        return type(self), (self.filename, self.strerror)


class ObjectStatus(NamedTuple):
    """The type, size and modification time of an object or a prefix, named as in `os.stat_result`."""

    is_dir: bool
    st_size: int = 0
    st_mtime_ns: int = 0

    @property
    def st_mtime(self) -> float:
        """The modification time, in seconds since the epoch."""
        return self.st_mtime_ns / 1e9


@lru_cache(16)
def _connect(address: str) -> tuple[Any, str]:
    """Return Arrow's file system for a bucket's URL, and the bucket's path in it.

    A URL cannot set S3's timeouts, and without them a dead connection blocks for ever. So the file system is rebuilt
    from its pickled options, whose layout is private to pyarrow. This is the only place that relies on it.
    """
    from pyarrow.fs import AwsStandardS3RetryStrategy, FileSystem

    if address.startswith("gs:") and "retry_limit_seconds=" not in address:  # the default is 15 minutes
        address += f"{'&' if '?' in address else '?'}retry_limit_seconds={SILENCE_SECONDS}"
    system, root = FileSystem.from_uri(address)
    if system.type_name == "s3":
        make, (options,) = system.__reduce__()
        timeouts = {"connect_timeout": SILENCE_SECONDS, "request_timeout": SILENCE_SECONDS}
        system = make(options | timeouts | {"retry_strategy": AwsStandardS3RetryStrategy(max_attempts=2)})
    return system, root


def _unless_silent(request: Callable[[], Result], probe: Callable[[], object]) -> Result:
    """Make a request that has no timeout. While it lasts, check with a small `probe` that the store still answers."""
    answer = in_background(request)
    while not wait([answer], SILENCE_SECONDS).done:
        either: list[Future[Any]] = [answer, in_background(probe)]
        if not wait(either, SILENCE_SECONDS, FIRST_COMPLETED).done:
            raise TimeoutError(f"Timeout: the store has not answered for {2 * SILENCE_SECONDS} seconds")
    return answer.result()


@dataclass(frozen=True)
class Store:
    """A bucket or a container. Only `name` may be shown, since `address` can hold credentials."""

    name: str
    address: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def redact(self, text: object) -> str:
        """Return a library's message with the URL's credentials removed."""
        text = str(text).replace(self.address, self.name)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text


@dataclass(frozen=True)
class StorePath:
    """The path of an object, or of a prefix that is treated as a folder."""

    store: Store
    key: PurePosixPath
    listed: ObjectStatus | None = field(default=None, compare=False)  # from a listing, which saves a request
    content: bytes | None = field(default=None, compare=False, repr=False)  # if it was fetched ahead

    def __str__(self) -> str:
        return "/".join((self.store.name, *self.key.parts))

    def __truediv__(self, name: object) -> Self:
        return type(self)(self.store, self.key / str(name))

    @property
    def name(self) -> str:
        """The last component of the key."""
        return self.key.name

    @property
    def parent(self) -> Self:
        """The enclosing prefix."""
        return type(self)(self.store, self.key.parent)

    def _request(self, request: Callable[[Any, str], Result]) -> Result:
        """Call `request` with Arrow's file system and this path in it. Errors are re-raised without credentials."""
        try:
            system, root = _connect(self.store.address)
            path = "/".join((root.strip("/"), *self.key.parts)).lstrip("/")
            if system.type_name == "s3":
                return request(system, path)
            return _unless_silent(lambda: request(system, path), lambda: system.get_file_info(path))
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "No such object or prefix", str(self)) from None
        except pa.ArrowNotImplementedError:
            raise UsageError(f"{self}: this build of pyarrow cannot reach that store; install PyPI's") from None
        except (OSError, pa.ArrowException) as error:
            cause = self.store.redact(error)
            hint = "; check the credentials and their rights" if _REFUSED.search(cause) else ""
            raise StoreError(str(self), cause + hint) from None

    def _with_retries(self, request: Callable[[Any, str], Result]) -> Result:
        """Make a request, and retry it for `RETRY_SECONDS` unless the store refuses the credentials."""
        outage = retry_if_exception(lambda error: isinstance(error, StoreError) and not _REFUSED.search(error.cause))
        return Retrying(sleep, stop_after_delay(RETRY_SECONDS), wait_fixed(1), outage, reraise=True)(
            self._request, request
        )

    def _fetch_status(self) -> ObjectStatus | None:
        if self.listed:
            return self.listed
        return _status(self._request(lambda system, path: system.get_file_info(path)))

    def stat(self) -> ObjectStatus:
        """Return the object's status, or raise `FileNotFoundError`."""
        if not (status := self._fetch_status()):
            raise FileNotFoundError(errno.ENOENT, "No such object or prefix", str(self))
        return status

    def exists(self) -> bool:
        """Return whether this is an object, or a prefix with objects under it."""
        return self._fetch_status() is not None

    def is_dir(self) -> bool:
        """Return whether there are objects under this prefix."""
        return bool((status := self._fetch_status()) and status.is_dir)

    def is_file(self) -> bool:
        """Return whether this is an object."""
        return bool((status := self._fetch_status()) and not status.is_dir)

    def _list(self, recursive: bool) -> Iterator[Self]:
        from pyarrow.fs import FileSelector

        def request(system: Any, path: str) -> tuple[str, list[Any]]:
            return path, system.get_file_info(FileSelector(path, allow_not_found=True, recursive=recursive))

        path, infos = self._request(request)
        return (replace(self / info.path[len(path) :].strip("/"), listed=_status(info)) for info in infos)

    def iterdir(self) -> Iterator[Self]:
        """List the objects and prefixes directly under this prefix."""
        return self._list(recursive=False)

    def descendants(self) -> Iterator[Self]:
        """List every object and prefix under this prefix, at any depth."""
        return self._list(recursive=True)

    def read_range(self, start: int, count: int) -> bytes:
        """Download `count` bytes from offset `start`. Raises `StoreError` if the size differs from the listed one."""

        def request(system: Any, path: str) -> tuple[int, bytes]:
            with system.open_input_file(path) as file:
                return file.size(), file.read_at(count, start) if count and start < file.size() else b""

        size, data = self._with_retries(request)
        if self.listed and size != self.listed.st_size:
            raise StoreError(str(self), "it changed while it was being read")
        return data

    def open(self, mode: str = "rb") -> io.BufferedReader:
        """Open the object for reading, as a seekable binary file."""
        assert mode == "rb"
        path = replace(self, listed=self.stat())
        if path.content is None and path.stat().st_size > WHOLE_BYTES:
            return io.BufferedReader(_RangeReader(path), WHOLE_BYTES)
        return io.BufferedReader(io.BytesIO(path.fetched().content or b""))

    def fetched(self) -> Self:
        """Return this path with its `content` downloaded, unless the object is larger than `WHOLE_BYTES`."""
        size = self.stat().st_size
        is_due = self.content is None and size <= WHOLE_BYTES
        return replace(self, content=self.read_range(0, size)) if is_due else self

    def upload(self, file: Path) -> None:
        """Create or replace the object with the content of a local file."""

        def request(system: Any, path: str) -> None:
            kind = {".html": "text/html; charset=utf-8", ".json": "application/json"}.get(file.suffix)
            with (
                file.open("rb") as content,
                system.open_output_stream(path, compression=None, metadata=kind and {"Content-Type": kind}) as stream,
            ):
                stream.upload(content, WHOLE_BYTES)

        self._with_retries(request)

    def empty(self) -> None:
        """Delete every object under this prefix."""
        self._with_retries(lambda system, path: system.delete_dir_contents(path, missing_dir_ok=True))

    def is_unchanged(self) -> bool:
        """Return whether the object's size and modification time, to the second, are still the listed ones."""
        now, then = _status(self._with_retries(lambda system, path: system.get_file_info(path))), self.stat()
        return bool(now and now.st_size == then.st_size and abs(now.st_mtime - then.st_mtime) < 1)


def _status(info: Any) -> ObjectStatus | None:
    if info.type.name == "NotFound":
        return None
    return ObjectStatus(not info.is_file, info.size or 0, info.mtime_ns or 0)


class _RangeReader(io.RawIOBase):
    """A large object as a seekable file, read by range requests."""

    def __init__(self, path: StorePath) -> None:
        self._path = path
        self._size = path.stat().st_size
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = (0, self._offset, self._size)[whence] + offset
        return self._offset

    def readinto(self, buffer: Any) -> int:
        """Download the next range. Raises `StoreError` rather than mix two versions of the object."""
        if not (count := max(0, min(len(buffer), self._size - self._offset))):
            return 0
        data = self._path.read_range(self._offset, count)
        if not self._path.is_unchanged():
            raise StoreError(str(self._path), "it changed while it was being read")
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


Location = Path | StorePath


def is_in_object_store(source: object) -> bool:
    """Return whether a source is in an object store."""
    return isinstance(source, StorePath) or (isinstance(source, str) and bool(_ADDRESS.fullmatch(source)))


def locate(source: "str | os.PathLike[str] | StorePath") -> Location:
    """Parse a source as a local path or a `StorePath`, without connecting. `str` of the result has no credentials."""
    if isinstance(source, StorePath):
        return source
    if not (isinstance(source, str) and (found := _ADDRESS.fullmatch(source))):
        return Path(source)
    scheme, user, host, key, query = (part or "" for part in found.groups())
    scheme = _SCHEMES.get(scheme.lower(), scheme.lower())
    login, colon, password = user.partition(":")
    container = f"{login}@" if scheme.startswith("abfs") and login else ""
    secrets = [password, login if colon and not container else ""]
    secrets += [value for name, value in parse_qsl(query) if _SECRET_OPTION.search(name)]
    secrets += [spell(secret) for secret in secrets for spell in (unquote, lambda text: quote(text, safe=""))]
    user = user and f"{login}{colon}{quote(unquote(password), safe='')}@"
    address = f"{scheme}://{user}{host}/{query and '?'}{query}"
    store = Store(f"{scheme}://{container}{host}", address, tuple(filter(None, secrets)))
    return StorePath(store, PurePosixPath(key.strip("/")))


def without_credentials(source: Any) -> str:
    """Return a source as text, without any credentials that its object-store URL holds."""
    return str(locate(source) if is_in_object_store(source) else table_address(source) or source)


def prefetch(parts: Iterable[Part]) -> Iterator[Part | StorePath]:
    """Yield the same parts, downloading small objects several at a time to hide the latency of each request."""
    waiting: deque[Future[StorePath]] = deque()
    pool = ThreadPoolExecutor(PREFETCHED_OBJECTS, "fetcher")
    try:
        for part in parts:
            if not isinstance(part, StorePath) or not part.listed:
                yield part
                continue
            waiting.append(pool.submit(part.fetched))
            if len(waiting) > PREFETCHED_OBJECTS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
