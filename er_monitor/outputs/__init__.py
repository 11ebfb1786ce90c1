"""Rendering of results: Prometheus metrics, HTML pages, terminal output and files. It holds no state."""
