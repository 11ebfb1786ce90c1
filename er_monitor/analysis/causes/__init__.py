"""What the records' fields say of a cluster: why it holds together, and where it disagrees with itself."""
