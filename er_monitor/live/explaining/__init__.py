"""The cluster pages of a live monitor: their routes, background analysis and repair downloads."""
