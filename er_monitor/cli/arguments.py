"""The commands and their options, and the config file that can stand in for any of them."""

import argparse
import tomllib
from pathlib import Path
from typing import Any

from er_monitor import __version__
from er_monitor.errors import InputError, quoted
from er_monitor.settings import SAMPLINGS, UNSEEN

DEFAULT_LISTEN = "127.0.0.1:9464"
_SOURCE = "a file, a folder of parts, -, kafka://HOST:PORT/TOPIC, or the state folder of a watch"
_PATHS = ("gold", "state", "initial", "out")


def _roles(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise argparse.ArgumentTypeError("expected ROLE=NAME,ROLE=NAME")
    return {role.strip().lower(): name for role, _, name in pairs}


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("expected numbers with commas between them") from None


def _shared(command: argparse.ArgumentParser, finished: bool = True) -> None:
    add = command.add_argument_group("the log").add_argument
    add("--threshold", type=float, metavar="T", help="accept scores from T up (default 0.5)")
    add("--columns", type=_roles, metavar="ROLE=NAME,...", help="such as left=id1,right=id2,score=p")
    add("--encoding", metavar="NAME", help="of text files (default utf-8)")
    add("--initial", metavar="FILE", help="a table of clusters to start from")
    if finished:
        add(
            "--until",
            metavar="POSITION_OR_TIME",
            help="stop at this event, or before the first one after this time",
        )
        add("--on-invalid", choices=("stop", "skip"), help="default: stop")
    add = command.add_argument_group("the gold").add_argument
    add("--gold", metavar="FILE", help="records with their true entities, or labelled pairs")
    add("--sampling", choices=SAMPLINGS, help="how the gold was made (default partial)")
    add("--unseen", choices=UNSEEN, help="what to do with gold records that the log lacks (default singleton)")
    add("--gold-columns", type=_roles, metavar="ROLE=NAME,...", help="such as record=id,entity=person")
    add("--gold-encoding", metavar="NAME", help="where it differs from --encoding")
    add("--window", type=int, metavar="N", help="judged decisions in the rolling AUC (default 10000)")
    add = command.add_argument_group("black holes").add_argument
    add("--max-ec", type=int, metavar="N", help="confirm a cluster with N or more gold entities (default 5)")
    add("--max-size", type=int, metavar="N", help="suspect any cluster of more than N records")
    add(
        "--duplicate-free",
        action="extend",
        type=lambda text: text.split(","),
        metavar="SOURCE",
        help="a source that holds no entity twice",
    )
    if finished:
        add("--acknowledge", action="append", metavar="ID", help="this record's cluster is one true entity")
        command.add_argument("--json", action="store_true", help="print one JSON object")
    command.add_argument("--config", metavar="FILE.toml", help="options, and Kafka's security settings")


def build() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(
        prog="er-monitor",
        description="Watch an entity-resolution pipeline, and be alerted as a black-hole cluster forms.",
        epilog="Exit status: 0 done, 1 a --fail-on option was met, 2 bad input. New here? Try: er-monitor demo",
    )
    parser.add_argument("--version", action="version", version=f"er-monitor {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, sources: bool = True) -> Any:
        added = commands.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.", allow_abbrev=False)
        if sources:
            added.add_argument("sources", nargs="+", metavar="SOURCE", help=_SOURCE)
        return added.add_argument

    listen = {"default": DEFAULT_LISTEN, "metavar": "HOST:PORT", "help": f"default {DEFAULT_LISTEN}"}
    out = {"metavar": "DIR", "help": "write report.html and the data behind it"}

    add = command("demo", "watch a simulated pipeline grow a black hole and recover", sources=False)
    add("--listen", **listen)
    add("--duration", type=float, default=60, metavar="SECONDS", help="default 60")
    add("--seed", type=int, default=0, metavar="N")
    add("--write-log", metavar="FILE.jsonl", help="write the log, in place of watching it")
    add("--write-gold", metavar="FILE.csv", help="write the gold, which suits --sampling entities")
    add("--produce", metavar="kafka://HOST:PORT/TOPIC", help="send the log to Kafka, in place of watching it")

    add = command("watch", "follow a live source, and serve metrics and a live page", sources=False)
    add("source", metavar="SOURCE", help=_SOURCE)
    add("--state", metavar="DIR", help="keep a journal here, and resume from it")
    add("--listen", **listen)
    add("--accept-data-loss", action="store_true", help="go on past Kafka offsets that no longer exist")

    add = command("replay", "audit a finished log")
    add("--out", **out)
    add("--openmetrics", action="store_true", help="with --out, also write metrics that promtool can backfill")
    add("--fail-on-alert", action="store_true", help="exit 1 if an alert is open at the end")

    add = command("explain", "show how a record's cluster came to be, and what would mend it")
    add("--record", metavar="ID", help="any member of the cluster (required)")
    add("--write-repair", metavar="FILE.jsonl", help="write a repair as events")
    add("--repair", type=int, metavar="N", help="which repair to write (default: the recommended one)")

    add = command("sweep", "show the outcome at every threshold")
    add("--at", type=_numbers, metavar="T,T,...", help="default: about 100 thresholds")
    add("--out", **out)

    add = command("stability", "measure how stable and credible a matcher is across data sets")
    add(
        "--by",
        choices=("file", "segment", "window"),
        default="file",
        help="default: each SOURCE is a folder of files",
    )
    add("--tolerance", type=float, default=0.01, help="for the relaxed thresholds (default 0.01)")
    add("--out", **out)

    add = command("diff", "show what changed between two runs", sources=False)
    add("before", metavar="BEFORE", help=_SOURCE)
    add("after", metavar="AFTER")
    add("--after-threshold", type=float, metavar="T", help="where AFTER has a threshold of its own")
    add(
        "--fail-on-regression",
        "--fail-on-alert",
        action="store_true",
        help="exit 1 on a new black hole or a significant loss",
    )
    add("--out", **out)

    add = command("sample", "write a sheet to label, which reads back as gold")
    add("--size", type=int, default=200, metavar="N", help="records to draw (default 200)")
    add("--seed", type=int, default=0, metavar="N")
    add("--out", metavar="FILE.csv", help="default: standard output")

    for name, added in commands.choices.items():
        if name != "demo":
            _shared(added, finished=name != "watch")
    return parser, commands.choices


def _as_arguments(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [name] * value
    if isinstance(value, dict):
        value = ",".join(f"{role}={column}" for role, column in value.items())
    if isinstance(value, list) and name == "--at":
        value = ",".join(map(str, value))
    return [f"{name}={each}" for each in (value if isinstance(value, list) else [value])]


def parse(argv: list[str]) -> argparse.Namespace:
    parser, commands = build()
    args = parser.parse_args(argv or ["--help"])
    if not getattr(args, "config", None):
        return args
    path = Path(args.config)
    try:
        config = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(
            f"{path} is not TOML: {error if isinstance(error, tomllib.TOMLDecodeError) else 'not UTF-8'}"
        ) from None
    kafka, extra = config.pop("kafka", {}), []
    if not isinstance(kafka, dict):
        raise InputError(f"{path}: kafka must be a table")
    for key, value in config.items():
        name = "--" + key.replace("_", "-")
        takers = [each for each, command in commands.items() if name in command._option_string_actions]
        if not takers:
            raise InputError(f"{path}: no command has an option {quoted(key)}")
        if args.command in takers:
            extra += _as_arguments(name, path.parent / str(value) if key in _PATHS else value)
    args = parser.parse_args([argv[0], *extra, *argv[1:]])  # the command line comes last, and so wins
    args.kafka = kafka
    return args
