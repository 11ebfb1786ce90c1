"""Decide which clusters are black holes and when scores drift, and keep the alerts on both."""
