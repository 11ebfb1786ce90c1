"""Records' fields: read from a table or from events, looked up by id, and hashed for the declared limits."""
