"""What `diff` lists as changed."""

from er_monitor import diff
from tests.helpers import assert_holds, gold_table, table_of


def test_new_cluster_ids_are_no_change():
    assert not diff(table_of("a,b c,d,e"), table_of("e,d,c b,a"))["changed"]


def test_changes_are_named_by_their_shape():
    found = diff(table_of("a b c,d e,f g,h i,j gone"), table_of("a,b c d e,g f,h i,j,new"))
    counts = {
        shape: {"count": 1, "records": records} for shape, records in (("merged", 2), ("split", 2), ("regrouped", 4))
    }
    assert_holds(found, counts | {"unchanged": 1, "records": {"shared": 10, "added": 1, "removed": 1}, "worse": False})


def test_an_entity_that_shatters_is_named():
    records = [f"r{n}" for n in range(24)]
    before = table_of(" ".join(",".join(records[n : n + 4]) for n in range(0, 24, 4)))
    found = diff(before, table_of(" ".join(records)), gold=gold_table(",".join(records)))
    (entity,) = found["shattered_entities"]
    assert (entity["entity"], entity["ed_before"], entity["ed"], len(entity["fragments"])) == (
        "e0",
        6,
        24,
        24,
    )
    assert found["ed_shift"] == {"6": -1, "24": 1}
    assert found["significant_loss"]
