"""Read options from a config file, the environment or Python keywords. Each is named after its flag."""

import os
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from er_monitor.errors import UsageError, quoted
from er_monitor.options import OptionDeclaration, Options, declarations, flag

ENVIRONMENT_PREFIX = "ER_MONITOR_"
_SWITCH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}

# Option values, keyed by their field names in `Options`.
OptionValues = dict[str, Any]


def options_by_keyword(command: str | None = None) -> dict[str, tuple[str, OptionDeclaration]]:
    """Map each keyword of one command, or of all commands, to its field name and its declaration."""
    return {
        each[2:].replace("-", "_"): (name, declared)
        for name, declared in declarations().items()
        if command is None or command in declared.commands
        for each in declared.flags or (flag(name),)
    }


def _unknown(key: str, known: Mapping[str, object], where: str) -> UsageError:
    near = get_close_matches(key, known, 1)
    meant = f"; did you mean {near[0]!r}?" if near else ""
    return UsageError(f"{where} has no option {quoted(key)}{meant}")


def _parsed(text: str, declared: OptionDeclaration, where: str) -> Any:
    try:
        if declared.is_switch:
            return _SWITCH[text.lower()]
        value = declared.parse(text)
    except (KeyError, ValueError) as error:
        wanted = "true or false" if declared.is_switch else "a whole number" if declared.parse is int else "a number"
        cause = error if isinstance(error, UsageError) else f"expected {wanted}, not {quoted(text)}"
        raise UsageError(f"{where}: {cause}") from None
    return [value] if declared.accumulates and isinstance(value, str) else value


def _from_toml(value: Any, declared: OptionDeclaration, folder: Path, where: str) -> Any:
    if isinstance(value, dict):
        value = [f"{role}={column}" for role, column in value.items()]
    texts = list(map(str, value if isinstance(value, list) else [value]))
    if declared.path:
        texts = [text if "://" in text else str(folder / text) for text in texts]
    if declared.several and len(texts) > 1:
        return texts
    if declared.accumulates:
        return [each for text in texts for each in _parsed(text, declared, where)]
    return _parsed(",".join(texts), declared, where)


def from_file(path: Path, command: str) -> OptionValues:
    """Read a TOML file's options for this command, and its Kafka settings. Other commands' options are ignored."""
    try:
        config = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        cause = error if isinstance(error, tomllib.TOMLDecodeError) else "not UTF-8"
        raise UsageError(f"{path} is not TOML: {cause}") from None
    given = {"kafka": config.pop("kafka", {})}
    own = options_by_keyword(command)
    if not isinstance(given["kafka"], dict):
        raise UsageError(f"{path}: kafka must be a table")
    for key, value in config.items():
        if (keyword := key.replace("-", "_")) not in options_by_keyword():
            raise _unknown(key, options_by_keyword(), f"{path}: er-monitor")
        if keyword in own:
            name, declared = own[keyword]
            given[name] = _from_toml(value, declared, path.parent, f"{path}: {key}")
    return given


def from_environment(command: str) -> OptionValues:
    """Read this command's options from variables such as ER_MONITOR_MAX_EC=3."""
    variables = {
        ENVIRONMENT_PREFIX + keyword.upper(): option for keyword, option in options_by_keyword(command).items()
    }
    return {
        name: _parsed(text, declared, variable)
        for variable, (name, declared) in variables.items()
        if (text := os.environ.get(variable))
    }


def merge_options(command: str, *layers: OptionValues) -> Options:
    """Merge layers of options over those of any config file. A later value wins, unless the option accumulates."""
    if config := next((layer["config"] for layer in reversed(layers) if layer.get("config")), None):
        layers = (from_file(Path(config), command), *layers)
    given: OptionValues = {}
    adding = {name for name, declared in declarations().items() if declared.accumulates}
    for name, value in (item for layer in layers for item in layer.items() if item[1] is not None):
        joins = name in adding and name in given and isinstance(value, list | tuple)
        given[name] = [*given[name], *value] if joins else value
    return Options.of(**given)


def from_python(command: str, keywords: Mapping[str, Any]) -> Options:
    """Build options from keyword arguments. Text is parsed as on the command line; other values are kept."""
    own = options_by_keyword(command)
    given = {}
    for keyword, value in keywords.items():
        if keyword == "kafka":
            given[keyword] = value
        elif keyword in own:
            name, declared = own[keyword]
            given[name] = _parsed(value, declared, keyword) if isinstance(value, str) else value
        else:
            raise _unknown(keyword, own, command)
    return merge_options(command, given)
