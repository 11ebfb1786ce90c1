"""Write a command's output to an object store, by way of a temporary local folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from er_monitor.errors import NotFound, UsageError
from er_monitor.inputs.sources.object_stores import StorePath, locate
from er_monitor.notices import log

Name = str | os.PathLike[str] | None


@contextmanager
def staged(name: Name, is_folder: bool = True) -> Iterator[Name]:
    """Yield a local path to write to in place of `name`.

    If `name` is in an object store, the path is temporary, and its files are uploaded when the block ends without an
    error. Otherwise it is `name` itself.

    Raises:
        NotFound: The bucket does not exist.
        UsageError: `is_folder` is false and the object exists already.
    """
    if not (name and isinstance(target := locate(name), StorePath)):
        yield name
        return
    if not (bucket := replace(target, key=PurePosixPath())).exists():  # so that wrong credentials fail at once, too
        raise NotFound(f"--out: there is no bucket or container {bucket}")
    if not is_folder and target.exists():
        raise UsageError(f"{target} exists, and may hold someone's labels or answers; choose another name")
    with TemporaryDirectory(prefix="er-monitor-") as temporary:
        folder = Path(temporary)
        prefix = target if is_folder else target.parent
        yield temporary if is_folder else str(folder / target.name)
        # The report goes last, so that whoever sees it finds the files that it names.
        for file in sorted(filter(Path.is_file, folder.rglob("*")), key=lambda file: file == folder / "report.html"):
            (prefix / file.relative_to(folder).as_posix()).upload(file)
        log.info("copied it to %s", target)
