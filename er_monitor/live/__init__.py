"""The live monitor: follow sources as they grow, journal their events, and serve pages and metrics."""
