"""Work on a state folder besides ingest: checkpoints, folding history, and erasure."""
