"""What `--help` says about each command: its purpose, its operands, its common options and an example."""

from typing import NamedTuple

_SOURCE = "the log: a file, a folder of parts, DATABASE#TABLE, kafka://HOST:PORT/TOPIC, a state folder, or - for stdin"
_STATE = "the folder that watch was given as --state"


class CommandHelp(NamedTuple):
    """The help of one command.

    Attributes:
        about: What the command does.
        operands: The help of each operand. One whose name ends in "..." may be repeated.
        common: The flags that most users need. The command's other options are listed as advanced.
        example: The arguments of a typical call.
    """

    about: str
    operands: dict[str, str]
    common: str
    example: str


COMMANDS = {
    "demo": CommandHelp(
        "watch a simulated pipeline grow a black hole, lose matches, and recover",
        {},
        "--listen --duration",
        "--duration 30",
    ),
    "watch": CommandHelp(
        "follow a live log or a folder of runs, and serve alerts, metrics and a live page",
        {"SOURCE...": "the log: a file, a folder, DATABASE#TABLE, a kafka:// address, - for stdin, or http for posts"},
        "--threshold --columns --records --gold --min --state --listen --notify --runs",
        "log.csv --threshold 0.9 --records people.csv --state state",
    ),
    "replay": CommandHelp(
        "audit a finished log for black holes and lost matches",
        {"SOURCE...": _SOURCE},
        "--threshold --columns --records --gold --answers --min --out --json --fail-on-alert",
        "predictions.parquet --threshold 0.9 --records people.csv --out audit",
    ),
    "explain": CommandHelp(
        "show how a record's cluster formed, and which links to retract to repair it",
        {"SOURCE...": _SOURCE},
        "--record --threshold --columns --records --write-repair --out --json",
        "log.csv --record a17 --records people.csv",
    ),
    "diff": CommandHelp(
        "compare two runs, and decide whether the later one is safe to release",
        {"BEFORE": f"the earlier run, as {_SOURCE}", "AFTER": "the later run"},
        "--threshold --columns --records --gold --answers --gate --fail-on-regression --out --json",
        "monday.parquet tuesday.parquet --records people.csv --fail-on-regression --out change",
    ),
    "trend": CommandHelp(
        "show quality over a series of runs",
        {"SOURCE...": "one log for each run, oldest first"},
        "--threshold --columns --records --gold --out --json",
        "jan.csv feb.csv mar.csv --out trend",
    ),
    "questions": CommandHelp(
        "draw pairs for a person to judge, to measure precision or recall or to check suspects",
        {"SOURCE...": _SOURCE},
        "--about --size --out --threshold --columns --records --against",
        "log.csv --about recall --records people.csv --size 300 --out sheet.csv",
    ),
    "review": CommandHelp(
        "serve a page on which to answer a sheet of questions",
        {"FILE.csv": "the sheet, into which the answers are saved"},
        "--records --listen",
        "sheet.csv",
    ),
    "sweep": CommandHelp(
        "show the clusters and their accuracy at every threshold",
        {"SOURCE...": _SOURCE},
        "--gold --answers --at --columns --out --json",
        "log.csv --gold labels.csv --out sweep",
    ),
    "stability": CommandHelp(
        "measure whether one threshold suits a matcher on all of its data sets",
        {"SOURCE...": "a folder with one log for each data set; or, with --by, one log"},
        "--gold --by --columns --out --json",
        "log.csv --by segment --gold labels.csv",
    ),
    "sample": CommandHelp(
        "draw records to label as whole entities, for use as gold (questions is usually quicker)",
        {"SOURCE...": _SOURCE},
        "--size --out --threshold --columns --records",
        "log.csv --records people.csv --size 200 --out sample.csv",
    ),
    "compact": CommandHelp(
        "free disk space, by replacing the old history of a state folder with a checkpoint",
        {"STATE_DIR": _STATE},
        "--keep --keep-events",
        "state --keep 30d",
    ),
    "forget": CommandHelp(
        "delete records, and erase their ids from a state folder",
        {"STATE_DIR": _STATE},
        "--record",
        "state --record a17 b4",
    ),
}
