"""Run real Splink on the people of historical_50k, whole or in daily batches."""

import logging
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import splink.comparison_library as cl
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

from tests.helpers import DATA

FIELDS = ("first_name", "surname", "dob", "birth_place", "postcode_fake", "occupation")
RULES = (
    ("first_name", "surname"),
    ("surname", "dob"),
    ("first_name", "dob"),
    ("postcode_fake",),
    ("dob", "birth_place"),
    ("surname", "birth_place"),
    ("dob", "occupation"),
)


@cache
def people(count=None, seed=0):
    """About `count` records, of whole entities, in a random order of arrival. The id column is `unique_id`."""
    options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(FIELDS, pa.string()), strings_can_be_null=True)
    table = pyarrow.csv.read_csv(DATA / "records/historical_50k.csv.gz", convert_options=options)
    table = table.select(["record", *FIELDS]).rename_columns(["unique_id", *FIELDS]).slice(0, count)
    return table.take(np.random.default_rng(seed).permutation(len(table)))


def _blocking(rules, dead=()):
    """A dead rule keeps its place, and so its `match_key`, but pairs nothing."""
    sql = [" and ".join(f"l.{field} = r.{field}" for field in rule) for rule in rules]
    return [f"{rule} and l.unique_id = 'none'" if key in dead else rule for key, rule in enumerate(sql)]


@cache
def model(count=None, seed=0):
    """The settings of a model that is trained on `people(count)`."""
    comparisons = [cl.JaroWinklerAtThresholds(field, 0.9) for field in FIELDS[:2]]
    comparisons += [cl.LevenshteinAtThresholds("dob", 1), *map(cl.ExactMatch, FIELDS[3:])]
    records = people(count)
    settings = SettingsCreator(
        "dedupe_only", comparisons, _blocking(RULES), probability_two_random_records_match=10 / len(records)
    )
    linker = Linker(DuckDBAPI().register(records), settings, log_level=logging.ERROR)
    linker.training.estimate_u_using_random_sampling(max_pairs=2e5, seed=seed)
    for fields in (("first_name", "surname"), ("dob",)):
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(*fields))
    return linker.misc.save_model_to_json()


def predict(settings, records, known=None, dead=()):
    """Splink's pairs within `records`, after those between them and the `known` records, if any.

    `dead` holds the numbers of the blocking rules that pair nothing.
    """
    database = DuckDBAPI()
    new = database.register(records)
    settings = settings | {"blocking_rules_to_generate_predictions": _blocking(RULES, dead)}
    inference = Linker(new, settings, log_level=logging.ERROR, validate_settings=False).inference
    found = [inference.predict_between(database.register(known), new, warning_mode="never")] if known else []
    found.append(inference.predict(warning_mode="never"))
    return pa.concat_tables([each.as_pyarrow_table() for each in found], promote_options="permissive")


def upper_cased(records, field):
    """The records as a broken normaliser leaves them."""
    return records.set_column(records.column_names.index(field), field, pc.utf8_upper(records[field]))
