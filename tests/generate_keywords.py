"""Write `er_monitor/api_keyword_types.py` from the declarations in `options.py`: python -m tests.generate_keywords"""

import ast
import textwrap
from pathlib import Path
from typing import get_type_hints

from er_monitor.config import options_by_keyword
from er_monitor.options import NEED_AN_END, Options

PACKAGE = Path(__file__).parents[1] / "er_monitor"
HEADER = '''"""The keyword arguments of each API function, typed for editors and type checkers.

`python -m tests.generate_keywords` writes this file from `options.py`. Do not edit it.
Text is always allowed, and is parsed as on the command line.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict
'''


def type_of(name, declared):
    hint = get_type_hints(Options)[name]
    text = hint.__name__ if type(hint) is type else str(hint)
    text = text.replace("collections.abc.", "").replace("typing.", "").replace("tuple[str, ...]", "Sequence[str]")
    if "Any" in text.split(" | "):
        return "Any"
    kinds = [*text.removesuffix(" | None").split(" | "), "str"]
    if declared.path or "FILE" in (declared.metavar or ""):
        kinds.append("PathLike[str]")
    return " | ".join([*dict.fromkeys(kinds), "None"])


def keywords_by_function():
    """What each function takes through `**options`: its command's options, less the parameters that it names."""
    found = {}
    for node in ast.walk(ast.parse((PACKAGE / "api.py").read_text("utf-8"))):
        if isinstance(node, ast.FunctionDef) and node.args.kwarg and "Keywords" in ast.unparse(node.args.kwarg):
            name = "Monitor" if node.name == "__init__" else node.name
            options = options_by_keyword("replay" if name in ("audit", "Monitor") else name)
            left_out = {argument.arg for argument in node.args.args + node.args.kwonlyargs}
            if name == "Monitor":
                left_out |= NEED_AN_END
            found[name] = {
                key: (type_of(field, declared), declared.help)
                for key, (field, declared) in options.items()
                if key not in left_out
            }
            if "columns" in options:
                found[name]["kafka"] = ("Mapping[str, Any] | None", "Kafka's settings, as in the config file")
    return found


def shared(keywords, names):
    return {
        key: entry for key, entry in keywords[names[0]].items() if all(keywords[n].get(key) == entry for n in names)
    }


def source():
    keywords = keywords_by_function()
    readers = [name for name in keywords if "kafka" in keywords[name]]
    with_gold = [name for name in readers if "gold" in keywords[name]]
    finished = [name for name in with_gold if name != "watch"]
    classes = {
        "_Reading": shared(keywords, readers),
        "_ReadingWithGold": shared(keywords, with_gold),
        "_ReadingFinishedLogs": shared(keywords, finished),
    }
    bases = list(classes)
    classes |= {f"{name.title()}Keywords": own for name, own in keywords.items()}
    text = HEADER
    for name, own in classes.items():
        earlier = bases[: bases.index(name)] if name in bases else bases
        base = next((each for each in reversed(earlier) if classes[each].items() <= own.items()), None)
        text += f"\n\nclass {name}({base or 'TypedDict'}, total=False):\n"
        added = {key: entry for key, entry in own.items() if key not in classes.get(base, ())}
        for key, (kind, meaning) in added.items():
            lines = textwrap.wrap(f'"""{meaning[0].upper()}{meaning[1:]}."""', 110)
            text += f"    {key}: {kind}\n" + "".join(f"    {line}\n" for line in lines)
        if not added:
            text += "    pass\n"
    return text


if __name__ == "__main__":
    (PACKAGE / "api_keyword_types.py").write_text(source(), "utf-8")
