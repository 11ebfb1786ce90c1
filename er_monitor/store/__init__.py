"""Read and write the files of a state folder. docs/architecture.md describes their format."""
