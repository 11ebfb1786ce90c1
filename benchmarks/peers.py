"""Other ways to do the job, each run as its own process: python -m benchmarks.peers NAME LOG GOLD"""

import sys


def read(path: str):
    if path.endswith(".parquet"):
        from pyarrow.parquet import read_table
    elif path.endswith(".csv"):
        from pyarrow.csv import read_csv as read_table
    else:
        from pyarrow.json import read_json as read_table
    return read_table(path)


def batch(log: str, _: str) -> None:
    """Final clusters only."""
    import numpy as np
    import pyarrow as pa
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    table = read(log)
    coded = pa.chunked_array(table["left"].chunks + table["right"].chunks).dictionary_encode()
    ends = np.concatenate([chunk.indices.to_numpy() for chunk in coded.chunks]).reshape(2, -1)
    left, right = ends[:, table["score"].to_numpy() >= 0.5]
    records = len(coded.chunks[-1].dictionary)
    print(connected_components(coo_array((np.ones(len(left), bool), (left, right)), (records, records)), False)[0])


def obvious(log: str, gold: str) -> None:
    from networkx.utils import UnionFind
    from river.metrics import RollingROCAUC

    entity = dict(zip(*read(gold).to_pydict().values(), strict=True))
    clusters, auc = UnionFind(), RollingROCAUC(window_size=10_000)
    for rows in read(log).to_batches(65_536):
        for left, right, score in zip(*rows.to_pydict().values(), strict=True):
            if score >= 0.5:
                clusters.union(left, right)
            else:
                clusters[left], clusters[right]
            if left in entity or right in entity:
                auc.update(entity.get(left) == entity.get(right), score)
    print(auc.get())


def splink(log: str, _: str) -> None:
    import duckdb
    from splink import DuckDBAPI
    from splink.clustering import cluster_pairwise_predictions_at_threshold

    connection = duckdb.connect()
    edges = 'SELECT "left" AS unique_id_l, "right" AS unique_id_r, score AS match_probability FROM read_parquet(?)'
    connection.execute(f"CREATE TABLE edges AS {edges}", [log])
    connection.execute(
        "CREATE TABLE nodes AS SELECT unique_id_l AS unique_id FROM edges UNION SELECT unique_id_r FROM edges"
    )
    api = DuckDBAPI(connection)
    found = cluster_pairwise_predictions_at_threshold(
        "nodes",
        "edges",
        db_api=api,
        node_id_column_name="unique_id",
        threshold_match_probability=0.5,
    )
    print(connection.sql(f"SELECT count(DISTINCT cluster_id) FROM {found.physical_name}").fetchall())


if __name__ == "__main__":
    {"batch": batch, "obvious": obvious, "splink": splink}[sys.argv[1]](*sys.argv[2:])
