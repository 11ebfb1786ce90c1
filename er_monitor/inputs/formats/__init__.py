"""Parsers that turn bytes into chunks of rows, with one module for each file format."""
