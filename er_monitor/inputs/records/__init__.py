"""The fields of records: from a table, from events, and as digests for the declared limits."""
