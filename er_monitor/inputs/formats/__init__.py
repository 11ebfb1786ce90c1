"""From bytes to chunks of rows, with one module for each format."""
