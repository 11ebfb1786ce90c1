"""The files of a state folder."""
