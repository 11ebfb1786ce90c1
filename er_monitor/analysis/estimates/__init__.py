"""Estimates of accuracy over all records, from gold that completely labels a random sample of entities."""
