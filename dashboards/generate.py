"""Generate the Grafana dashboard: python -m dashboards.generate"""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import bargauge, common, dashboard, heatmap, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode, HeatmapColorScale
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

PATH = Path(__file__).with_name("er-monitor.json")
SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")


def series(name, *labels):
    return name + "{" + ",".join(['job="$job"', *labels]) + "}"


def query(expression, legend=""):
    return prometheus.Dataquery().datasource(SOURCE).expr(expression).legend_format(legend or "__auto")


def panel(module, title, description, unit, queries, width=8, height=8):
    built = (
        module.Panel().title(title).description(description).datasource(SOURCE).unit(unit).span(width).height(height)
    )
    for name, each in zip("ABCDEF", queries, strict=False):
        built.with_target(each.ref_id(name))
    return built


def stat_panel(title, description, expression, *colours, unit="short", names=None, missing="No data", width=3):
    """Return a panel that shows one value. `colours` alternates a colour and the value from which the next applies."""
    steps = [models.Threshold(value=v, color=c) for v, c in zip((None, *colours[1::2]), colours[::2], strict=True)]
    steps = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)
    built = panel(stat, title, description, unit, [query(expression).instant()], width, 4).thresholds(steps)
    # With no data, Grafana would use the first colour, which is green on most panels.
    absent = models.ValueMappingResult(text=missing, color="gray")
    options = models.DashboardSpecialValueMapOptions(match=models.SpecialValueMatch.NULL_AND_NAN, result=absent)
    mappings = [models.SpecialValueMap(options=options)]
    if names:
        mappings.append(
            models.ValueMap(options={str(n): models.ValueMappingResult(text=t) for n, t in enumerate(names)})
        )
    built.no_value(missing).mappings(mappings)
    last = common.ReduceDataOptions().calcs(["lastNotNull"])
    return (
        built.reduce_options(last)
        .color_mode(kinds.BigValueColorMode.BACKGROUND)
        .graph_mode(kinds.BigValueGraphMode.NONE)
    )


def line_panel(title, description, unit, *queries, width=8):
    return panel(timeseries, title, description, unit, queries, width).legend(
        common.VizLegendOptions().show_legend(True)
    )


def buckets(metric):
    """Return a query for a gauge histogram's buckets. They can fall, so no rate() is taken."""
    return query(f"sum by (le) ({series(metric + '_bucket')})", "{{le}}").format(PromQueryFormat.HEATMAP)


def histogram_now(title, description, metric):
    built = panel(
        bargauge, title, f"{description} Each bar is labelled with the top of its band.", "short", [buckets(metric)]
    )
    blue = dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("blue")
    last = common.ReduceDataOptions().calcs(["lastNotNull"])
    return built.reduce_options(last).color_scheme(blue).orientation(kinds.VizOrientation.HORIZONTAL).min(0)


def histogram_over_time(title, description, metric):
    """Return a heatmap. Its exponent keeps rare bins visible, and Grafana applies one only in opacity mode."""
    colour = heatmap.HeatmapColorOptions().mode(HeatmapColorMode.OPACITY).fill("dark-orange").steps(128)
    colour.scale(HeatmapColorScale.EXPONENTIAL).exponent(0.2)
    return panel(heatmap, title, description, "short", [buckets(metric)], 12).calculate(False).color(colour)


def purity_matrix():
    """Return the table of clusters by EC and purity. EC is sorted as a number, or "11-20" would precede "2"."""
    cells = f"""label_replace({series("er_clusters_by_purity")}, "ec_from", "$1", "ec", "([0-9]+).*")"""
    built = panel(
        table,
        "EC by purity",
        "Clusters by the start of their band of EC (a lower bound on sampled gold), "
        "and by the share of their main entity.",
        "short",
        [query(f"sum by (ec_from, purity) ({cells})").instant().format(PromQueryFormat.TABLE)],
    )
    rows = "ec_from\\purity"  # Grafana's name for the first column
    for step, options in (
        ("sortBy", {"sort": [{"field": "purity"}]}),
        ("groupingToMatrix", {"rowField": "ec_from", "columnField": "purity", "valueField": "Value"}),
        ("convertFieldType", {"conversions": [{"targetField": rows, "destinationType": "number"}]}),
        ("sortBy", {"sort": [{"field": rows}]}),
    ):
        built.with_transformation(models.DataTransformerConfig(id_val=step, options=options))
    return built


def accuracy_panel(title, measure):
    queries = query(series("er_accuracy", f'measure="{measure}"'), "{{bound}}")
    description = (
        "For all records, from the best evidence: full gold, a gold sample of whole entities, or answers. "
        "An estimate has a 95% interval, and an upper bound has no value."
    )
    return line_panel(title, description, "percentunit", queries)


def rows():
    def holes(state):
        return f"sum({series('er_black_holes', f'status={json.dumps(state)}')})"

    def verdict(word):
        return series("er_verdict", f'verdict="{word}"')

    def firing(kind):
        return f"sum({series('er_alerts', f'kind={json.dumps(kind)}')})"

    expected_rate = series("er_match_rate", 'window="expected"')
    green_then_red = ("green", 1, "red")
    ec, ed = "er_entity_composition", "er_entity_distribution"
    rate = "rate({}[$__rate_interval])".format
    return {
        "Is anything wrong?": [
            stat_panel(
                "Verdict",
                "Green only if the monitor has looked, and no alert is firing.",
                f"max({verdict('unknown')} + ignoring (verdict) 2 * {verdict('alert')})",
                *("green", 1, "orange", 2, "red"),
                names=["OK", "Unknown", "Alert"],
                missing="No monitor",
                width=12,
            ),
            stat_panel(
                "Notices",
                "Warnings that bear on the result. The live page has their text.",
                f"sum({series('er_notices')}) or 0 * max({series('er_verdict')})",
                *("green", 1, "orange"),
                width=12,
            ),
            stat_panel(
                "Confirmed black holes",
                "Clusters in which gold shows many entities.",
                holes("confirmed"),
                "green",
                1,
                "red",
            ),
            stat_panel(
                "Suspected black holes",
                "Clusters flagged by their size and shape.",
                holes("suspected"),
                "green",
                1,
                "orange",
            ),
            stat_panel(
                "Largest cluster",
                "Records in the largest cluster.",
                f"max({series('er_largest_cluster_records')})",
                "blue",
            ),
            stat_panel(
                "Highest EC",
                "Most entities in one cluster; a lower bound on sampled gold.",
                f"max({series(ec + '_max')})",
                "green",
                3,
                "orange",
                5,
                "red",
                missing="No gold",
            ),
            stat_panel(
                "Rolling AUC",
                "How well the latest scores rank pairs.",
                f"min({series('er_rolling_auc')})",
                "orange",
                0.85,
                "green",
                unit="percentunit",
            ),
            stat_panel(
                "Scores",
                "Whether the scores have drifted.",
                f"max({series('er_score_drift')})",
                "green",
                1,
                "orange",
                names=["Steady", "Drifting"],
            ),
            stat_panel(
                "Source",
                "Whether the log can be read.",
                f"min({series('er_source_up')})",
                "red",
                1,
                "green",
                names=["Down", "Up"],
                missing="No monitor",
            ),
            stat_panel(
                "Invalid events",
                "Skipped in the last hour.",
                f"sum(increase({series('er_invalid_events_total')}[1h]))",
                "green",
                1,
                "orange",
            ),
        ],
        "Lost matches": [
            stat_panel(
                "Lost matches",
                "Whether new records have stopped matching. It is not checked until the usual rate is known.",
                f"{firing('lost_matches')} > 0 or 0 * max({expected_rate})",
                *green_then_red,
                names=["Steady", "Being lost"],
                missing="Not checked",
                width=8,
            ),
            stat_panel(
                "Measures under their minimum",
                "How many of the limits that --min declares are broken.",
                f"sum({series('er_below_minimum')})",
                *green_then_red,
                missing="No --min",
                width=8,
            ),
            stat_panel(
                "Highest ED",
                "Most clusters that one gold entity is spread over. --max-ed turns this into an alert.",
                f"max({series(ed + '_max')})",
                "blue",
                missing="No gold",
                width=8,
            ),
            line_panel(
                "Match rate",
                "Merges per new record. A recent rate far under the expected one means that matches are being lost.",
                "short",
                query(series("er_match_rate"), "{{window}}"),
                width=12,
            ),
            line_panel(
                "Firing alerts",
                "Open alerts that nobody has acknowledged, by kind. The live page names their causes.",
                "short",
                query(series("er_alerts"), "{{kind}}"),
                width=12,
            ),
        ],
        "Whole runs (watch --runs)": [
            stat_panel(
                "Latest run",
                "Whether the latest run passed its comparison with the last good one.",
                f"min({series('er_run_passed')})",
                *("red", 1, "green"),
                names=["Regression", "Passed"],
                missing="No runs",
                width=12,
            ),
            stat_panel(
                "Age of the latest run",
                "The time since it was written.",
                f"time() - max({series('er_run_timestamp_seconds')})",
                *("green", 2 * 86400, "orange"),
                unit="s",
                missing="No runs",
                width=12,
            ),
            line_panel(
                "Change in each run",
                "Merges lost and gained against the last good run, and records whose cluster id changed.",
                "percentunit",
                query(series("er_run_merges_ratio"), "merges {{change}}"),
                query(series("er_run_moved_records_ratio"), "records moved"),
                width=12,
            ),
            line_panel(
                "Merges lost over all kept runs",
                "Many small losses in a row add up here, though each run passes.",
                "percentunit",
                query(series("er_run_overall_lost_merges_ratio"), "lost"),
                width=12,
            ),
        ],
        "Black holes": [
            line_panel(
                "Black-hole growth",
                "Records in each of the 20 largest open alerts.",
                "short",
                query(series("er_black_hole_records"), "{{alert}}"),
                width=12,
            ),
            line_panel(
                "Largest cluster and highest EC",
                "A jump means that clusters have merged. EC is a lower bound on sampled gold.",
                "short",
                query(series("er_largest_cluster_records"), "records"),
                query(series(ec + "_max"), "EC"),
                width=12,
            ),
        ],
        "Clusters against gold": [
            histogram_now(
                "Entity Composition now", "Clusters by the entities in them; a lower bound on sampled gold.", ec
            ),
            histogram_now("Entity Distribution now", "Entities by the clusters that they are spread over.", ed),
            purity_matrix(),
            histogram_over_time(
                "Entity Composition over time",
                "Colour above the lowest band is false merges; a lower bound on sampled gold.",
                ec,
            ),
            histogram_over_time("Entity Distribution over time", "Colour above the lowest band is missed matches.", ed),
        ],
        "Accuracy": [
            accuracy_panel("Pairwise precision", "pair_precision"),
            accuracy_panel("Pairwise recall", "pair_recall"),
            accuracy_panel("B-cubed F1", "bcubed_f1"),
            line_panel(
                "Rolling AUC",
                "ROC-AUC of the latest judged decisions.",
                "percentunit",
                query(series("er_rolling_auc"), "AUC"),
            ),
            line_panel(
                "Observed accuracy",
                "On labelled records alone. Precision is optimistic on a sample.",
                "percentunit",
                query(series("er_observed_accuracy"), "{{measure}}"),
            ),
            line_panel(
                "Gold coverage",
                "Few gold records seen means that the ids differ, or that the stream is young.",
                "percentunit",
                query(series("er_gold_seen_ratio"), "gold records seen"),
                query(series("er_gold_labelled_ratio"), "records labelled"),
            ),
            line_panel(
                "Stability",
                "maxF, uniF, comF, the STD score and AUC, across segments or windows.",
                "percentunit",
                query(series("er_stability"), "{{measure}}"),
                width=12,
            ),
            line_panel(
                "Best F by segment",
                "A segment far below the others needs a model or threshold of its own.",
                "percentunit",
                query(series("er_segment_max_f"), "{{segment}}"),
                width=12,
            ),
        ],
        "The monitor": [
            line_panel(
                "Throughput", "Decisions a second.", "ops", query(rate(series("er_decisions_total")), "{{outcome}}")
            ),
            line_panel(
                "Lag",
                "What the source holds that is not read yet. A gap means that it is unknown.",
                "short",
                query(series("er_source_lag"), "{{unit}}"),
            ),
            line_panel(
                "Memory and journal",
                "Both grow with the number of distinct records and pairs.",
                "bytes",
                query(series("process_resident_memory_bytes"), "memory"),
                query(series("er_journal_bytes"), "journal"),
            ),
        ],
    }


def generate():
    job = dashboard.QueryVariable("job").label("Job").datasource(SOURCE).query("label_values(er_records, job)")
    board = (
        dashboard.Dashboard("er-monitor")
        .uid("er-monitor")
        .description("Black holes and accuracy in an entity-resolution pipeline.")
        .refresh("10s")
        .time("now-30m", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(job.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED))
    )
    for title, panels in rows().items():
        board.with_row(dashboard.Row(title))
        for each in panels:
            board.with_panel(each)
    model = json.loads(JSONEncoder().encode(board.build()))
    for number, each in enumerate(model["panels"], 1):  # the SDK assigns no ids
        each["id"] = number
    return json.dumps(model, indent=1, sort_keys=True) + "\n"


if __name__ == "__main__":
    PATH.write_text(generate())
