"""Read --keep-apart: the pairs of records that a person has ruled to be different."""

from dataclasses import replace

from er_monitor.errors import InputError
from er_monitor.inputs.known_layouts import GOLD
from er_monitor.inputs.layout_matching import Catalogue, KnownLayout
from er_monitor.inputs.pair_gold import pair_gold
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.open_source import source_name
from er_monitor.inputs.table_reader import read_rows
from er_monitor.inputs.value_parsing import lengths
from er_monitor.model import KeptApart
from er_monitor.notices import Notices
from er_monitor.options import Options

_ANSWERS = KnownLayout("labelled pairs", {"left": "left", "right": "right", "match": "same"}, other_columns="*")
_LAYOUTS = Catalogue("", "", [_ANSWERS, *(each for each in GOLD.known if "left" in each.needed)], role="keep_apart")


def read_kept_apart(options: Options, notices: Notices) -> KeptApart:
    """Read the pairs. If the file also has labels, as labelled pairs do, only its non-matches count.

    A file with a header and no rows is valid, and holds no pair.

    Raises:
        InputError: The file has no columns for a pair, or an invalid row, or labels every pair as a match.
    """
    name = source_name(options.keep_apart)
    sides = ReadContext.of_gold(options, notices).sides
    context = ReadContext(encoding=options.encoding, any_score=True, notices=notices, sides=sides)
    parts = list(read_rows(options.keep_apart, _LAYOUTS, context))
    if not parts:
        return KeptApart()
    for rows in parts:
        rows.refuse(lengths(rows.text("right")) == 0, "right is missing or empty")
    pairs = pair_gold(name, parts, replace(context, notices=Notices()))  # its notices are about gold
    different = pairs.match if pairs.exhaustive else ~pairs.match
    if len(different) and not different.any():
        raise InputError(f"{name}: every pair is labelled as a match, so none would be kept apart. Drop that column")
    return KeptApart(*(tuple(end.filter(different).to_pylist()) for end in (pairs.left, pairs.right)))
