"""How does this run stand? The summary, its verdict and notices, and the timeline."""
