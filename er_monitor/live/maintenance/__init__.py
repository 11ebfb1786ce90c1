"""Work on a state folder besides ingest: checkpoints, compaction of history, and erasure of records."""
