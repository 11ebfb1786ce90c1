"""Questions that are answered on request, away from the hot path."""
