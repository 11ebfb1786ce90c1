"""Find the field values, words and matching rules that hold a black hole together. Start at `ranking.py`."""
