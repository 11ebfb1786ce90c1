"""Accuracy with no gold: draw pairs to ask about (`design`), and estimate from the answers (`audited`, `changes`)."""
