"""Normalise column names, and infer a column's role from its name."""

import re
from collections.abc import Sequence
from functools import lru_cache

# Names that are recognised for a role without a flag, the likeliest first.
VERDICTS = "match|is_match|matched|is_matched|match_result|is_duplicate|is_same|z_is_match"
SCORES = "score|match_probability|match_score|match_prob|probability|similarity|similarity_score|confidence"
SOURCES = "source|source_dataset|data_source"
ANY_SOURCES = f"{SOURCES}|source_file|z_source|z_zsource|src|dataset|source_system|source_table|source_name"

# Patterns for the names of a pair's left and right columns.
_SIDES = (
    ("left_{}", "right_{}"),
    ("{}_l", "{}_r"),
    ("{}_left", "{}_right"),
    ("l_{}", "r_{}"),
    ("{}_1", "{}_2"),
    ("{}_a", "{}_b"),
)

# Words that suggest a role. A column with such a name is not read, but brings a notice.
_HINTS = {
    "score": r"scores?|prob|proba|probability|sim|similarity|conf|confidence|dist|distance|weight|likelihood|cosine|p",
    "match": r"(is)?(match|matched|dup|dupe|duplicate|same|link|linked)|label|verdict|decision|pred|predict(ed|ion)"
    r"|accept(ed)?|reject(ed)?|approved|merged?|gold|truth|outcome|result|status|class|classification|y",
}
_SOURCE_HINT = r"(.*_)?(source|src|dataset|data_set)(_.*)?|(origin|system|table|tbl|file|db|database)(_?(name|id))?"


@lru_cache(4096)
def normalised(name: str) -> str:
    """Normalise a name: trimmed, in lower case, with underscores for spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", name.strip("\ufeff \t\xa0").lower())


def without_separators(name: str) -> str:
    """Remove the separators from a normalised name, so that `isMatch` equals `is_match`."""
    return name[:1] + name[1:].replace("_", "").replace(".", "")


def normalised_header(header: Sequence[str]) -> list[str]:
    """Normalise a header. Leading columns with no name are an index, called level_0 and level_1 as in pandas."""
    names = [re.sub(r"^(?:unnamed:_|__index_level_)(\d+)(?:__)?$", r"level_\1", normalised(name)) for name in header]
    for at in reversed(range(min(2, len(names)))):
        if not any(names[: at + 1]) and f"level_{at}" not in names:
            names[at] = f"level_{at}"
    return names


def on_side(stems: str, side: int) -> str:
    """List every spelling of the `|`-separated names for the left (0) or right (1) side of a pair."""
    return "|".join(forms[side].format(stem) for stem in stems.split("|") for forms in _SIDES)


def stem_and_side(name: str) -> tuple[str, int | None]:
    """Split a normalised name such as `city_r` into `city` and its side: 0, 1 or None."""
    for forms in _SIDES:
        for side, form in enumerate(forms):
            if found := re.fullmatch(form.format("(.+)"), name):
                return found[1], side
    return name, None


def looks_like_id(name: str) -> bool:
    """Whether a normalised name is like `pid`, `customer_id` or `id_person`."""
    return bool(re.search(r"id$|^id_|(^|_)(key|pk|identifier)$", name))


def suggested_role(name: str) -> str | None:
    """Return the role that a name, as written, suggests: `source`, `score`, `match` or None."""
    stem, side = stem_and_side(normalised(re.sub(r"(?<=[a-z])(?=[A-Z\d])", "_", name)))
    if re.fullmatch(_SOURCE_HINT, stem):
        return "source"
    words = re.split(r"[\W_]+", stem) if side is None else []
    return next((role for role, hint in _HINTS.items() if any(re.fullmatch(hint, word) for word in words)), None)
