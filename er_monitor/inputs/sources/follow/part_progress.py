"""How much of each part of a folder has been read, and how a part is recognised after it was moved or compressed."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import PurePath

from er_monitor.inputs.sources.follow.part_file import Checksum, PartFile, plain_name
from er_monitor.inputs.sources.follow.rotated_files import DecompressionError
from er_monitor.inputs.sources.interface import Bookmark
from er_monitor.inputs.sources.part_listing import partition_values

# This many removed parts are remembered, so that they are not read again if they come back.
REMOVED_REMEMBERED = 1000


class PartProgress:
    """The read position in every part, in the order in which the parts were first read.

    `positions` is the folder's bookmark. It is replaced, never changed, since an earlier version may still be waiting
    for the journal. It maps a part's key to these fields:

    - `size` and `checksum` identify the part: they cover the content that was read, or all of it if it is read whole.
    - `followed` marks a text part that is read as it grows, and then `size` is also the read position.
    - `events`, `invalid` and `skipped` count the rows that were read of any other part.
    - `changed` and `stored_size` (by default `size`) are what the listing showed. `done` says that all was read.
    - `removed` marks a part that has gone.
    - `uncounted` marks a part that a journal of format 1 calls done, without counts.
    """

    def __init__(self, positions: Bookmark) -> None:
        self.positions = positions

    def is_read(self, part: PartFile) -> bool:
        """Return whether a part was read to its end, and has the same size and modification time as then."""
        position = self.positions.get(part.key, {})
        listed = position.get("stored_size", position.get("size")), position.get("changed")
        return "done" in position and "removed" not in position and listed == (part.size, part.changed)

    def update(self, part: PartFile, content: Checksum, fields: Bookmark) -> None:
        """Store the position in a part."""
        position = fields | {"size": content[0], "checksum": content[1], "changed": part.changed}
        if part.size != content[0]:
            position["stored_size"] = part.size
        self.positions = self.positions | {part.key: position}

    def forget(self, keys: Collection[str]) -> None:
        self.positions = {key: position for key, position in self.positions.items() if key not in keys}

    def mark_removed(self, keys: Collection[str]) -> None:
        """Mark parts as gone, and forget the oldest of those that went earlier."""
        self.positions = self.positions | {key: self.positions[key] | {"removed": True} for key in keys}
        removed = [key for key, position in self.positions.items() if "removed" in position]
        self.forget(set(removed[:-REMOVED_REMEMBERED]))

    def upgrade(self, parts: Mapping[str, PartFile]) -> None:
        """Add checksums to the positions of journal format 1, from the parts as they are now."""
        for key, position in self.positions.items():
            if "size" not in position and key in parts:
                self.update(
                    parts[key], parts[key].checksums(raw=True)[-1], position | {"uncounted": "done" in position}
                )

    def recognise(self, changed: list[PartFile], listed: Collection[str]) -> tuple[set[str], set[str]]:
        """Find which of the new or changed parts hold content that was read, and move the positions to their keys.

        A position can move only if its own part has gone or holds other content. So a second part with the same rows
        as one that is still there counts as new, as it does in a replay.

        Args:
            changed: The parts to examine.
            listed: The keys of all the folder's parts.

        Returns:
            The keys of the parts that were recognised; and those among them that a move put in the place of a part
            whose own content is now nowhere.
        """
        found = {part.key: part.key for part in changed if self._match(part, {part.key} & self.positions.keys())}
        unknown = [part for part in changed if part.key not in found]
        displaced = {part.key for part in unknown}
        unplaced = {key for key in self.positions if key not in listed or key in displaced}
        by_name: dict[str, set[str]] = {}
        for key in unplaced:
            by_name.setdefault(plain_name(key), set()).add(key)
        for same_name in (True, False):
            for part in unknown:
                candidates = unplaced & by_name.get(plain_name(part.key), set()) if same_name else unplaced
                if part.key in displaced and (old_key := self._match(part, candidates)):
                    found[old_key] = part.key
                    unplaced.remove(old_key)
                    displaced.remove(part.key)
        recognised = set(found.values())
        replaced = {key for key in unplaced & recognised if "removed" not in self.positions[key]}
        if found:
            self.forget(unplaced & recognised)
            self.positions = {
                found.get(key, key): _present(position) if key in found else position
                for key, position in self.positions.items()
            }
        return recognised, replaced

    def _match(self, part: PartFile, keys: Collection[str]) -> str | None:
        """Return the key of the longest of these positions whose content the part starts with."""
        positions = {key: self.positions[key] for key in keys if self.positions[key].get("size")}
        if not positions:
            return None
        sizes = [position["size"] for position in positions.values()]
        for raw in (False, True) if part.is_compressed else (False,):  # version 0.2 stored checksums of the raw bytes
            with suppress(DecompressionError):
                *prefixes, whole = part.checksums(sizes, raw)
                starts = set(prefixes)
                matches = [
                    (position["size"], key)
                    for key, position in positions.items()
                    if (position["size"], position["checksum"]) in starts
                    and (position["size"] == whole[0] or _may_have_grown(key, position, part))
                    and _same_partition(key, part.key)
                ]
                if matches:
                    return max(matches)[1]
        return None


def _present(position: Bookmark) -> Bookmark:
    return {name: value for name, value in position.items() if name != "removed"}


def _may_have_grown(key: str, position: Bookmark, part: PartFile) -> bool:
    """Return whether a part that only starts with a position's content can be that part, and not a new one."""
    return not position.get("uncounted") and ("removed" not in position or plain_name(key) == plain_name(part.key))


def _same_partition(key: str, other: str) -> bool:
    """Return whether no NAME=VALUE folder gives the two parts different values, which would make their rows differ."""
    values, others = (partition_values(PurePath(each).parent.parts) for each in (key, other))
    return all(others.get(name, value) == value for name, value in values.items())
