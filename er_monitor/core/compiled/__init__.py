"""The hot path: numba functions over the arrays of `tables.State`. Nothing here allocates."""
