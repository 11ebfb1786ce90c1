"""A log on disk that tests write and rotate, and a follower of it that they drive step by step, on their own clock."""

import bz2
import gzip
import json
import lzma
import os
import shutil
from dataclasses import replace

import pyarrow as pa

from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.follow.batches import joined
from er_monitor.inputs.sources.follow.growing_file import GrowingFile
from er_monitor.inputs.sources.open_source import read_finished

HEADER = b"left,right,score\n"
PACKERS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def rows(start, stop, suffix=".csv"):
    """Decisions whose left ids are a<start> to a<stop - 1>."""
    form = "a{0},b{0},0.9\n" if suffix == ".csv" else '{{"left": "a{0}", "right": "b{0}", "score": 0.9}}\n'
    return "".join(map(form.format, range(start, stop))).encode()


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def replace_by(path, data):
    """As rsync does."""
    (draft := path.with_name(f".{path.name}.Xy12")).write_bytes(data)
    draft.replace(path)


def compress(path, suffix=".gz", keep_time=True):
    (packed := path.with_name(path.name + suffix)).write_bytes(PACKERS[suffix](path.read_bytes()))
    if keep_time:
        shutil.copystat(path, packed)
    path.unlink()
    return packed


def copy_and_truncate(path, copy):
    shutil.copyfile(path, copy)
    os.truncate(path, 0)


def shift(path):
    """Make room for NAME.1, as logrotate does."""
    numbered = [(file.name.removeprefix(f"{path.name}.").partition("."), file) for file in path.parent.iterdir()]
    numbered = [(int(number), dot + rest, file) for (number, dot, rest), file in numbered if number.isdigit()]
    for number, rest, file in sorted(numbered, reverse=True):
        file.rename(path.with_name(f"{path.name}.{number + 1}{rest}"))
    return path.with_name(f"{path.name}.1")


def replayed(path, reading=None):
    return joined(read_finished(path, reading or ReadContext(), None))


def events_of(batch):
    events = batch.events
    return list(zip(events.left.to_pylist(), events.right.to_pylist(), map(str, events.score), strict=True))


class Follower:
    """What `watch` does with a source: it keeps each batch, and the bookmark as JSON."""

    def __init__(self, path, kind=GrowingFile, bookmark=None, now=0.0, **reading):
        self.path, self.now, self.batches, self.stored = path, now, [], json.dumps(bookmark or {})
        self._kind, self._reading, self.source = kind, reading, None
        self.restart()

    def restart(self, accept_loss=False):
        self.stop()
        self.reading = replace(ReadContext(), **self._reading)
        self.source = self._kind(self.path, self.reading, accept_loss, lambda: self.now)
        self.source.resume(json.loads(self.stored))
        return self

    def stop(self):
        if self.source:
            self.source.close()
        return self

    def step(self):
        if item := self.source.step():
            self.batches.append(item[0])
            self.stored = json.dumps(item[1])
        return bool(item)

    def drain(self):
        for _ in range(10_000):
            if not self.step():
                return self
        raise AssertionError("the source never comes to rest")

    def wait(self, seconds=5):
        self.drain().now += seconds
        return self.drain()

    @property
    def all(self):
        return joined(self.batches)

    @property
    def numbers(self):
        """Which of `rows` have been read, in order."""
        return [int(name[1:]) for name in self.all.events.left.to_pylist()]

    @property
    def codes(self):
        return [notice.code for notice in self.reading.notices.all]

    @property
    def messages(self):
        return "\n".join(notice.message for notice in self.reading.notices.all)
