"""Follow a source as it grows: the watch loop, the state that it shares, and the server that shows it."""
