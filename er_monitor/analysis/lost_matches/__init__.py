"""What the table of records shows of lost matches. The engine holds no field, so these checks make entries for it."""
