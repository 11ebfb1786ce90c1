"""Accuracy without gold: draw pairs for a person to answer yes or no, and estimate from the answers."""
