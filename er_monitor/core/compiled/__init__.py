"""The engine's hot path: numba functions over the arrays of `state.State`.

A *kernel* is a compiled function that Python calls, and a *helper* is one that only compiled code calls. None of them
allocates memory: the caller must reserve enough first.
"""
