"""Show results: to Prometheus, in a browser, in a terminal and in files."""
