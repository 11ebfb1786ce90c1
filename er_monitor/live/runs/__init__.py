"""`watch --runs`: follow a folder of whole runs, each of which replaces the one before."""
