"""The engine. It has no I/O, clock or threads: results depend on the order of events alone."""
