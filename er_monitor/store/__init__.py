"""Read and write the files of a state folder. docs/state.md describes their format."""
