"""Commands on finished logs: replay them, compare them, draw sheets from them, and write report folders."""
