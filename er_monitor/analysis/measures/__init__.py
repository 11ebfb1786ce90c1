"""Accuracy on what is labelled: after closure, decision by decision, and as lists of wrong pairs."""
