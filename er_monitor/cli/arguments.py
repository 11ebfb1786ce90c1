"""Parse the command line into `Options`. It overrides the environment, which overrides the config file."""

import argparse
from collections.abc import Callable
from typing import Any

from er_monitor import __version__
from er_monitor.cli.command_help import COMMANDS
from er_monitor.config import from_environment, merge_options
from er_monitor.errors import UsageError
from er_monitor.notices import log
from er_monitor.options import HELP_TOPICS, LOG_COMMANDS, OptionDeclaration, Options, declarations, flag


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


def _add_options(parser: argparse.ArgumentParser, command: str) -> None:
    """Add a command's options: the common ones first, and then the advanced ones by topic."""
    common = parser.add_argument_group("common options")
    advanced = {topic: parser.add_argument_group(f"advanced options: {topic}") for topic in HELP_TOPICS}
    for name, declared in declarations().items():
        if command in declared.commands:
            flags = declared.flags or (flag(name),)
            group = common if flags[0] in COMMANDS[command].common.split() else advanced[declared.group]
            group.add_argument(*flags, **_as_argument(name, declared))
    common.add_argument("-h", "--help", action="help", help="show this help")


def build_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Build the top-level parser, and return it with each command's parser by name."""
    parser = argparse.ArgumentParser(
        prog="er-monitor",
        description="Check an entity-resolution pipeline: is it merging too much, is it missing matches, "
        "and is this release safe?",
        epilog="Exit status: 0 done, 1 a --fail-on option was met, 2 bad input. New here? Try: er-monitor demo",
    )
    parser.add_argument("--version", action="version", version=f"er-monitor {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command, described in COMMANDS.items():
        added = commands.add_parser(
            command,
            help=described.about,
            usage=" ".join(["er-monitor", command, *described.operands, "[options]"]),
            description=f"{described.about[0].upper()}{described.about[1:]}.\n\n"
            f"example:\n  er-monitor {command} {described.example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            add_help=False,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        for operand, meaning in described.operands.items():
            many = operand.endswith("...")
            added.add_argument(
                "operands", action="extend", nargs="+" if many else 1, metavar=operand.rstrip("."), help=meaning
            )
        _add_options(added, command)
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
