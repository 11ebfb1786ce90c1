"""`er-monitor review`: a page on which a person answers a sheet of questions."""
