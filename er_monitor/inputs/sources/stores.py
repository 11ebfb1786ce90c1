"""Objects at s3://, gs:// and abfs:// addresses, behind as much of `pathlib.Path` as reading needs."""

import errno
import io
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from time import monotonic, sleep
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import parse_qsl, quote, unquote

import pyarrow as pa

from er_monitor.errors import SourceUnavailable, UsageError

_ADDRESS = re.compile(r"(s3a?|gc?s|abfss?)://(?:([^/?:]*:[^?@]*|[^/?@]*)@)?([^/?@]*)/?([^?]*)(?:\?(.*))?", re.I | re.S)
_SCHEMES = {"s3a": "s3", "gcs": "gs"}
_SECRET_OPTION = re.compile(r"sig|secret|token|key|password", re.I)
_REFUSED = re.compile(
    r"denied|forbidden|signature|access.?key|authenticat|authoriz|permission|credential|expired", re.I
)

# An object up to this size is fetched in one request, and a larger one in ranges.
WHOLE_BYTES = 8 * 2**20
FETCHED_AHEAD = 8
# For how long a read or a write that has failed is tried again.
RETRY_SECONDS = 30
SILENCE_SECONDS = 10

Result = TypeVar("Result")
Part = TypeVar("Part")


class StoreError(SourceUnavailable, OSError):
    """A store has failed or refused. It is an OSError too, so that it is handled wherever a disk's failure is."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name}: {cause}")
        self.filename, self.strerror = name, cause

    def __str__(self) -> str:
        return f"{self.filename}: {self.strerror}"

    def __reduce__(self) -> tuple[type[Self], tuple[str, str | None]]:
        return type(self), (self.filename, self.strerror)


class Status(NamedTuple):
    """What a listing says of an object or a prefix."""

    is_dir: bool
    st_size: int = 0
    st_mtime_ns: int = 0

    @property
    def st_mtime(self) -> float:
        """In seconds since the epoch."""
        return self.st_mtime_ns / 1e9


@lru_cache(16)
def _connect(address: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem

    system, root = FileSystem.from_uri(address)
    if system.type_name == "s3":  # it would wait for ever on a dead connection, and an address cannot set a limit
        make, (options,) = system.__reduce__()
        system = make(options | {"connect_timeout": SILENCE_SECONDS, "request_timeout": SILENCE_SECONDS})
    return system, root


@dataclass(frozen=True)
class Store:
    """A bucket or a container. Its `name` holds no credentials, and is all of it that is ever shown."""

    name: str
    address: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def hidden(self, text: object) -> str:
        """A library's message, without the credentials that the address held."""
        text = str(text).replace(self.address, self.name)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text


@dataclass(frozen=True)
class StorePath:
    """An object, or a prefix as if it were a folder."""

    store: Store
    key: PurePosixPath
    listed: Status | None = field(default=None, compare=False)  # as a listing had it, which saves asking again
    content: bytes | None = field(default=None, compare=False, repr=False)  # if it was fetched ahead

    def __str__(self) -> str:
        return "/".join((self.store.name, *self.key.parts))

    def __truediv__(self, name: object) -> Self:
        return type(self)(self.store, self.key / str(name))

    @property
    def name(self) -> str:
        """The last part of the key."""
        return self.key.name

    @property
    def parent(self) -> Self:
        """The prefix above."""
        return type(self)(self.store, self.key.parent)

    @contextmanager
    def _asking(self) -> Iterator[tuple[Any, str]]:
        """The file system and the path in it. Whatever fails within is told without credentials."""
        try:
            system, root = _connect(self.store.address)
            yield system, "/".join((root.strip("/"), *self.key.parts))
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "No such object or prefix", str(self)) from None
        except pa.ArrowNotImplementedError:
            raise UsageError(f"{self}: this build of pyarrow cannot reach that store; install PyPI's") from None
        except (OSError, pa.ArrowException) as error:
            cause = self.store.hidden(error)
            hint = "; check the credentials and their rights" if _REFUSED.search(cause) else ""
            raise StoreError(str(self), cause + hint) from None

    def _patiently(self, ask: Callable[[Any, str], Result]) -> Result:
        """Ask until the store answers, refuses, or has been away for too long."""
        deadline = monotonic() + RETRY_SECONDS
        while True:
            try:
                with self._asking() as (system, path):
                    return ask(system, path)
            except StoreError as error:
                if _REFUSED.search(str(error.strerror)) or monotonic() >= deadline:
                    raise
                sleep(1)

    def _found(self, patient: bool = False) -> Status | None:
        if self.listed:
            return self.listed
        if patient:
            return _status(self._patiently(lambda system, path: system.get_file_info(path)))
        with self._asking() as (system, path):
            return _status(system.get_file_info(path))

    def stat(self) -> Status:
        """The size and time of an object."""
        if not (status := self._found()):
            raise FileNotFoundError(errno.ENOENT, "No such object or prefix", str(self))
        return status

    def exists(self) -> bool:
        """Whether there is such an object, or any under such a prefix."""
        return self._found() is not None

    def is_dir(self) -> bool:
        """Whether objects lie under this prefix."""
        return bool((status := self._found()) and status.is_dir)

    def is_file(self) -> bool:
        """Whether there is such an object."""
        return bool((status := self._found()) and not status.is_dir)

    def _list(self, recursive: bool) -> Iterator[Self]:
        from pyarrow.fs import FileSelector

        with self._asking() as (system, path):
            infos = system.get_file_info(FileSelector(path, allow_not_found=True, recursive=recursive))
        return (replace(self / info.path[len(path) :].strip("/"), listed=_status(info)) for info in infos)

    def iterdir(self) -> Iterator[Self]:
        """What lies straight under this prefix."""
        return self._list(recursive=False)

    def descendants(self) -> Iterator[Self]:
        """Every object and prefix under this one, from one listing."""
        return self._list(recursive=True)

    def read_range(self, start: int, count: int) -> bytes:
        """Some bytes of the object, which must still be the size that it was listed with."""

        def ask(system: Any, path: str) -> tuple[int, bytes]:
            with system.open_input_file(path) as file:
                return file.size(), file.read_at(count, start) if count and start < file.size() else b""

        size, data = self._patiently(ask)
        if self.listed and size != self.listed.st_size:
            raise StoreError(str(self), "it changed while it was being read")
        return data

    def open(self, mode: str = "rb") -> io.BufferedReader:
        """The object, to be read."""
        assert mode == "rb"
        path = replace(self, listed=self.stat())
        if path.content is None and path.stat().st_size > WHOLE_BYTES:
            return io.BufferedReader(_Ranges(path), WHOLE_BYTES)
        return io.BufferedReader(io.BytesIO(path.fetched().content or b""))

    def fetched(self) -> Self:
        """This path with its content, if that is small."""
        size = self.stat().st_size
        return (
            self if self.content is not None or size > WHOLE_BYTES else replace(self, content=self.read_range(0, size))
        )

    def upload(self, file: Path) -> None:
        """Make the object a copy of a local file."""

        def ask(system: Any, path: str) -> None:
            kind = {".html": "text/html; charset=utf-8", ".json": "application/json"}.get(file.suffix)
            with (
                file.open("rb") as content,
                system.open_output_stream(path, compression=None, metadata=kind and {"Content-Type": kind}) as stream,
            ):
                stream.upload(content, WHOLE_BYTES)

        self._patiently(ask)

    def empty(self) -> None:
        """Delete every object under this prefix."""
        self._patiently(lambda system, path: system.delete_dir_contents(path, missing_dir_ok=True))

    def is_as_listed(self) -> bool:
        """Whether the object still has the size and the time, to the second, that it was listed with."""
        now, then = replace(self, listed=None)._found(patient=True), self.stat()
        return bool(now and now.st_size == then.st_size and abs(now.st_mtime - then.st_mtime) < 1)


def _status(info: Any) -> Status | None:
    if info.type.name == "NotFound":
        return None
    return Status(not info.is_file, info.size or 0, info.mtime_ns or 0)


class _Ranges(io.RawIOBase):
    """A large object as a file."""

    def __init__(self, path: StorePath) -> None:
        self._path, self._size, self._at = path, path.stat().st_size, 0

    def readable(self) -> bool:
        """It is."""
        return True

    def seekable(self) -> bool:
        """It is."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move, without a request."""
        self._at = (0, self._at, self._size)[whence] + offset
        return self._at

    def readinto(self, buffer: Any) -> int:
        """Fetch a range. Ranges of two versions of the object are never put together."""
        if not (count := max(0, min(len(buffer), self._size - self._at))):
            return 0
        data = self._path.read_range(self._at, count)
        if not self._path.is_as_listed():
            raise StoreError(str(self._path), "it changed while it was being read")
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


Location = Path | StorePath


def is_stored(source: object) -> bool:
    """Whether a source is in an object store."""
    return isinstance(source, StorePath) or (isinstance(source, str) and bool(_ADDRESS.fullmatch(source)))


def locate(source: "str | os.PathLike[str] | StorePath") -> Location:
    """A local path, or an address in a store. Nothing is connected to yet, and `str` of it shows no credentials."""
    if isinstance(source, StorePath):
        return source
    if not (isinstance(source, str) and (found := _ADDRESS.fullmatch(source))):
        return Path(source)
    scheme, user, host, key, query = (part or "" for part in found.groups())
    scheme, (login, colon, password) = _SCHEMES.get(scheme.lower(), scheme.lower()), user.partition(":")
    container = f"{login}@" if scheme.startswith("abfs") and login else ""
    secrets = [password, login if colon and not container else ""]
    secrets += [value for name, value in parse_qsl(query) if _SECRET_OPTION.search(name)]
    secrets += [spell(secret) for secret in secrets for spell in (unquote, lambda text: quote(text, safe=""))]
    user = user and f"{login}{colon}{quote(unquote(password), safe='')}@"
    address = f"{scheme}://{user}{host}/{query and '?'}{query}"
    store = Store(f"{scheme}://{container}{host}", address, tuple(filter(None, secrets)))
    return StorePath(store, PurePosixPath(key.strip("/")))


def shown(source: Any) -> str:
    """A source as it was given; or, of an address in a store, only as much as holds no credentials."""
    return str(locate(source) if is_stored(source) else source)


def fetched_ahead(parts: Iterable[Part]) -> Iterator[Part | StorePath]:
    """The same parts. Small objects are fetched a few at a time, as most of their cost is the wait."""
    waiting: deque[Future[StorePath]] = deque()
    pool = ThreadPoolExecutor(FETCHED_AHEAD, "fetcher")
    try:
        for part in parts:
            if not isinstance(part, StorePath) or not part.listed:
                yield part
                continue
            waiting.append(pool.submit(part.fetched))
            if len(waiting) > FETCHED_AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
