"""Explain a cluster in a process of its own, so that networkx never holds up ingestion or scrapes."""

import json
import pickle
import subprocess
import sys
from typing import Any

from er_monitor.analysis.cluster_copy import ClusterCopy

TIMEOUT_SECONDS = 300


def explain_elsewhere(cluster: ClusterCopy, repair: int | None = None) -> Any:
    """The explanation with its drawing, or the events of one repair (None if there is no such repair)."""
    command = [sys.executable, "-P", "-m", __name__]
    done = subprocess.run(
        command,
        input=pickle.dumps((cluster, repair)),
        stdout=subprocess.PIPE,
        check=True,
        timeout=TIMEOUT_SECONDS,
    )
    return json.loads(done.stdout)


def _work() -> None:
    from er_monitor.analysis.explain import Explanation, explain_with_drawing

    cluster, number = pickle.load(sys.stdin.buffer)  # from the parent process, and nowhere else
    if number is None:
        json.dump(explain_with_drawing(cluster), sys.stdout)
    else:
        repairs = Explanation(cluster).repairs[0]
        json.dump(list(repairs[number - 1].events()) if 1 <= number <= len(repairs) else None, sys.stdout)


if __name__ == "__main__":
    _work()
