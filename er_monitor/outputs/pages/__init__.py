"""One module for each page: its sentences, tables and charts, which its template and the terminal share."""
