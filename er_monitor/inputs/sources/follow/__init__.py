"""Follow a growing file through rotation, a folder as parts arrive, or standard input.

A file is followed by `growing`. At each look it lists the file's `family`, has `rotation` match those files to the
`marks` of what was read, and lets the oldest `tail` that has unread bytes pass them to its `feed`.
"""

from er_monitor.inputs.sources.follow.finished import Finished, finished_file

__all__ = ["Finished", "finished_file"]
