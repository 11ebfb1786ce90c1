"""Build `Options` from the command line, the environment and the config file, which give way in that order."""

import argparse
import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from er_monitor import __version__
from er_monitor.errors import UsageError, quoted
from er_monitor.options import Declaration, Options, declarations, flag

ENVIRONMENT_PREFIX = "ER_MONITOR_"
_SOURCE = "a file, a folder of parts, -, kafka://HOST:PORT/TOPIC, or the state folder of a watch"
_STATE = "the state folder of a watch"
_SWITCH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Command(NamedTuple):
    """What a command does, and its operands with their help. One that ends in "..." may be repeated."""

    about: str
    operands: dict[str, str]


COMMANDS = {
    "demo": Command("watch a simulated pipeline grow a black hole and recover", {}),
    "watch": Command("follow a live source, and serve metrics and a live page", {"SOURCE...": f"{_SOURCE}; or http"}),
    "replay": Command("audit a finished log", {"SOURCE...": _SOURCE}),
    "explain": Command("show how a record's cluster came to be, and what would mend it", {"SOURCE...": _SOURCE}),
    "sweep": Command("show the outcome at every threshold", {"SOURCE...": _SOURCE}),
    "stability": Command("measure how stable and credible a matcher is across data sets", {"SOURCE...": _SOURCE}),
    "diff": Command("show what changed between two runs", {"BEFORE": _SOURCE, "AFTER": "the same"}),
    "trend": Command("show quality over a series of runs", {"SOURCE...": "one for each run, oldest first"}),
    "sample": Command("write a sheet to label, which reads back as gold", {"SOURCE...": _SOURCE}),
    "questions": Command("draw pairs to judge, which measure precision with no gold", {"SOURCE...": _SOURCE}),
    "review": Command(
        "serve a page on which to answer those questions", {"FILE.csv": "the sheet, which is saved into"}
    ),
    "compact": Command("fold the history of a state folder into a checkpoint", {"STATE_DIR": _STATE}),
    "forget": Command("delete records, and erase their ids from a state folder", {"STATE_DIR": _STATE}),
}


def _flags(name: str, declared: Declaration) -> tuple[str, ...]:
    return declared.flags or (flag(name),)


def _is_switch(declared: Declaration) -> bool:
    return not declared.metavar and not declared.choices


def _explained(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """argparse would put a message of its own in place of ours."""

    def parsed(text: str) -> Any:
        try:
            return parse(text)
        except UsageError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    parsed.__name__ = parse.__name__
    return parsed


def _as_argument(name: str, declared: Declaration) -> dict[str, Any]:
    default = getattr(Options, name)
    shared = {"dest": name, "help": declared.help + (f" (default {default})" if default else "")}
    if _is_switch(declared):
        return shared | {"action": "store_true"}
    many = declared.repeatable and declared.parse is str
    return shared | {
        "action": "extend" if declared.repeatable or declared.appends else "store",
        "type": _explained(declared.parse),
        "metavar": (declared.metavar or "|".join(declared.choices or ())).removesuffix("..." * many),
        "nargs": "+" if many else None,
    }


def build() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser, and that of each command."""
    parser = argparse.ArgumentParser(
        prog="er-monitor",
        description="Watch an entity-resolution pipeline, and be alerted as a black-hole cluster forms.",
        epilog="Exit status: 0 done, 1 a --fail-on option was met, 2 bad input. New here? Try: er-monitor demo",
    )
    parser.add_argument("--version", action="version", version=f"er-monitor {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command, (about, operands) in COMMANDS.items():
        added = commands.add_parser(
            command,
            help=about,
            description=f"{about[0].upper()}{about[1:]}.",
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        for operand, meaning in operands.items():
            many = operand.endswith("...")
            added.add_argument(
                "operands", action="extend", nargs="+" if many else 1, metavar=operand.rstrip("."), help=meaning
            )
        groups: dict[str | None, Any] = {None: added}
        for name, declared in declarations().items():
            if command in declared.commands:
                if declared.group not in groups:
                    groups[declared.group] = added.add_argument_group(declared.group)
                groups[declared.group].add_argument(*_flags(name, declared), **_as_argument(name, declared))
    return parser, commands.choices


def _offered(command: str | None = None) -> dict[str, Declaration]:
    """The options of one command, or of all, by flag."""
    return {
        each: declared
        for name, declared in declarations().items()
        if command is None or command in declared.commands
        for each in _flags(name, declared)
    }


def _words(name: str, value: Any, declared: Declaration) -> list[str]:
    """A value as the command line would give it."""
    if isinstance(value, bool):
        return [name] * value
    if isinstance(value, dict):
        value = [f"{role}={column}" for role, column in value.items()]
    if isinstance(value, list) and not (declared.repeatable or declared.appends):
        value = ",".join(map(str, value))
    return [f"{name}={each}" for each in (value if isinstance(value, list) else [value])]


def _from_environment(command: str) -> list[str]:
    words = []
    for name, declared in _offered(command).items():
        variable = ENVIRONMENT_PREFIX + name[2:].replace("-", "_").upper()
        if value := os.environ.get(variable):
            if _is_switch(declared) and value.lower() not in _SWITCH:
                raise UsageError(f"{variable} must be true or false, not {quoted(value)}")
            words += _words(name, _SWITCH[value.lower()] if _is_switch(declared) else value, declared)
    return words


def _beside(config: Path, name: object) -> str:
    return str(name) if "://" in str(name) else str(config.parent / str(name))


def _from_config(path: Path, command: str) -> tuple[list[str], dict[str, Any]]:
    """The file's options for this command, and its Kafka settings."""
    try:
        config = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UsageError(
            f"{path} is not TOML: {error if isinstance(error, tomllib.TOMLDecodeError) else 'not UTF-8'}"
        ) from None
    kafka, words = config.pop("kafka", {}), []
    if not isinstance(kafka, dict):
        raise UsageError(f"{path}: kafka must be a table")
    for key, value in config.items():
        if flag(key) not in _offered():
            raise UsageError(f"{path}: no command has an option {quoted(key)}")
        if declared := _offered(command).get(flag(key)):
            if declared.path:
                value = [_beside(path, each) for each in (value if isinstance(value, list) else [value])]
            words += _words(flag(key), value, declared)
    return words, kafka


def parse(argv: list[str]) -> tuple[str, list[str], Options]:
    """The command, its operands and its options."""
    parser, _ = build()
    command = parser.parse_args(argv or ["--help"]).command
    words, kafka = [*_from_environment(command), *argv[1:]], None  # of two values, the later wins
    given = vars(parser.parse_args([command, *words]))
    if "config" in given:
        configured, kafka = _from_config(Path(given["config"]), command)
        given = vars(parser.parse_args([command, *configured, *words]))
    return given.pop("command"), given.pop("operands", []), Options.of(**given, kafka=kafka)
