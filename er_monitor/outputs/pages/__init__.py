"""The sentences, tables and charts of each page, shared by its HTML template and its terminal output."""
