"""Order suspects by their records' fields, where their links say little.

A table of clusters has no links, and a log of best matches makes every cluster a tree, so the links rank both by little
more than size. There, the score is the sum over members of 1 / (total similarity to the members). That is the score of
`core/detector/suspects.py` with text similarity in place of links: about the number of dissimilar groups.
"""

import zlib
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.core.detector.suspects import SUSPECTS_LISTED, TIERS, Suspect
from er_monitor.core.view import View
from er_monitor.model import Array

# These bound the work.
CLUSTERS_COMPARED = 1000
MEMBERS_READ = 20_000
MEMBERS_COMPARED = 100
OTHER_RECORDS = 20_000  # of the table, to show which words are rare


def sample_members(names: Sequence[str], seed: int = 0) -> list[str]:
    """Return up to MEMBERS_COMPARED ids in a random order that depends on neither their order nor their spelling."""
    return sorted(names, key=lambda name: (zlib.crc32(f"{name}/{seed}".encode()), name))[:MEMBERS_COMPARED]


def similarities(groups: Sequence[Sequence[str]], lookup: FieldLookup) -> list[tuple[list[str], Array]]:
    """Compare the records within each group by the cosine of their TF-IDF word vectors. The table is read once.

    Returns:
        For each group, the ids that have any word, and their similarities: float, (ids, ids).
    """
    from scipy import sparse

    from er_monitor.analysis.causes.term_matrix import TermMatrix

    fields = lookup.fields_of([name for group in groups for name in group], OTHER_RECORDS)
    if not fields.num_columns:
        return [([], np.zeros((0, 0)))] * len(groups)
    terms = TermMatrix.of(fields)
    rarity = np.log((len(fields) + 1) / terms.counts(np.arange(len(fields)))) * terms.is_word
    vectors = sparse.csr_array(terms.held.multiply(rarity))
    lengths = np.sqrt(vectors.multiply(vectors).sum(axis=1))
    found = []
    start = 0
    for group in groups:
        worded = np.flatnonzero(lengths[start : start + len(group)])
        own = vectors[start + worded]
        # Number the group's terms anew, or each product would cost as much as the whole vocabulary.
        used, columns = np.unique(own.indices, return_inverse=True)
        own = sparse.csr_array((own.data, columns, own.indptr), (len(worded), len(used)))
        cosines = (own @ own.T).toarray() / np.outer(lengths[start + worded], lengths[start + worded])
        found.append(([group[at] for at in worded.tolist()], cosines))
        start += len(group)
    return found


def ordered_suspects(
    view: View, lookup: FieldLookup, lock: AbstractContextManager[object] | None = None
) -> list[Suspect]:
    """Return up to CLUSTERS_COMPARED suspects, the likeliest first: by fields if most are treelike, else by links.

    Args:
        view: The engine.
        lookup: The records' fields.
        lock: Held while the engine is read, but not while the records are.
    """
    with lock or nullcontext():
        suspects = list(view.ranked_suspects(CLUSTERS_COMPARED))
        if not needs_fields(suspects, lookup):
            return suspects
        groups = [_member_names(view, suspect) for suspect in suspects]
    compared = similarities([sample_members(names) for names in groups], lookup)
    scores = [round(float((1 / cosines.sum(axis=1)).sum()), 9) for _, cosines in compared]
    order = sorted(range(len(suspects)), key=lambda at: (TIERS[suspects[at].state], -scores[at]))
    return [suspects[at] for at in order]


def needs_fields(suspects: Sequence[Suspect], lookup: FieldLookup) -> bool:
    """Whether there are fields, and most of the listed suspects have too few links to be ranked by them."""
    listed = suspects[:SUSPECTS_LISTED]
    return lookup.has_fields and 2 * sum(suspect.treelike for suspect in listed) > len(listed)


def _member_names(view: View, suspect: Suspect) -> list[str]:
    members, _ = view.members_and_pairs(view.record(suspect.record), min(2 * suspect.size, MEMBERS_READ))
    return view.names(members[~view.is_label(members)]).to_pylist()
