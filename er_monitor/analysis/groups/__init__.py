"""Accuracy for each value of a field. Clusters and entities stay whole; only the records that are averaged differ."""
