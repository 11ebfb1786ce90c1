"""Accuracy measured against gold: of the clusters, of the decisions, and as lists of wrong pairs."""
