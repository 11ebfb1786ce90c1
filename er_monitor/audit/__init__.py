"""Work on finished logs: replay them, gather test units, and write report folders."""
