"""The cluster's page of a live monitor: the work behind it, its routes, and the repairs that it offers."""
