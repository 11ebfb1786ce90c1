"""Accuracy for all records, from complete gold on a sample of them."""
