"""The engine, which turns events into clusters, figures and alerts. Start at `engine.py`.

It has no I/O, clock or threads, so its results depend only on the order of the events.
"""
