"""Read tables and views of PostgreSQL, DuckDB and SQLite, to their end or as they grow."""
