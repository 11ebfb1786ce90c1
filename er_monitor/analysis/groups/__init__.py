"""Accuracy for each value of a field (`--by`). Clusters and entities stay whole: a group only selects records."""
