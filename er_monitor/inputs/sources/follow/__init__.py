"""Follow a growing file through rotation, a folder as parts arrive, or standard input.

On each poll, `growing_file` lists the file and its rotated copies (`rotated_files`), matches them to the stored read
positions (`rotation`, `position`), and reads a block of the oldest file that has unread bytes (`tail`,
`incremental_parser`).
"""

from er_monitor.inputs.sources.follow.finished_log import FinishedLog, finished_file

__all__ = ["FinishedLog", "finished_file"]
