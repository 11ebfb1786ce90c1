"""Parse the command line into `Options`. It overrides the environment, which overrides the config file."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

from er_monitor import __version__
from er_monitor.config import from_environment, merge_options
from er_monitor.errors import UsageError
from er_monitor.notices import log
from er_monitor.options import LOG_COMMANDS, OptionDeclaration, Options, declarations, flag

_SOURCE = "a file, a folder of parts, DATABASE#TABLE, -, kafka://HOST:PORT/TOPIC, or the state folder of a watch"
_STATE = "the state folder of a watch"


class Command(NamedTuple):
    """What a command does, and its operands with their help. One that ends in "..." may be repeated."""

    about: str
    operands: dict[str, str]


COMMANDS = {
    "demo": Command("watch a simulated pipeline grow a black hole, lose matches, and recover", {}),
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
    "compact": Command("replace the old history of a state folder with a checkpoint", {"STATE_DIR": _STATE}),
    "forget": Command("delete records, and erase their ids from a state folder", {"STATE_DIR": _STATE}),
}


def _keeping_our_message(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Wrap an option's parser so that argparse shows our error message instead of its generic one."""

    def parsed(text: str) -> Any:
        try:
            return parse(text)
        except UsageError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    parsed.__name__ = parse.__name__
    return parsed


def _as_argument(name: str, declared: OptionDeclaration) -> dict[str, Any]:
    default = getattr(Options, name)
    shared = {"dest": name, "help": f"{declared.help} (default {default})" if default else declared.help}
    if declared.is_switch:
        return shared | {"action": "store_true"}
    many = declared.repeatable and declared.parse is str
    metavar = declared.metavar or "|".join(declared.choices or ())
    return shared | {
        "action": "extend" if declared.accumulates else "append",
        "type": _keeping_our_message(declared.parse),
        "metavar": metavar.removesuffix("...") if many else metavar,
        "nargs": "+" if many else None,
    }


def build_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Build the top-level parser, and return it with each command's parser by name."""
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
                groups[declared.group].add_argument(*declared.flags or [flag(name)], **_as_argument(name, declared))
    return parser, commands.choices


def parse(argv: list[str]) -> tuple[str, list[str], Options]:
    """Return the command's name, its operands and its options."""
    given = vars(build_parsers()[0].parse_args(argv or ["--help"]))
    command = given.pop("command")
    operands = given.pop("operands", [])
    repeated = []
    for name, declared in declarations().items():
        if name in given and not (declared.is_switch or declared.accumulates):
            values = [value for at, value in enumerate(given[name]) if value not in given[name][at + 1 :]]
            given[name] = values if declared.several and len(values) > 1 else values[-1]
            if len(values) > 1 and not declared.several:
                repeated.append((declared.flags or [flag(name)])[0])
    if repeated and command not in LOG_COMMANDS:  # the others give a notice
        log.warning("only the last value of %s counts, though it was given more than once", " and ".join(repeated))
    elif repeated:
        given["repeated_flags"] = tuple(repeated)
    return command, operands, merge_options(command, from_environment(command), given)
