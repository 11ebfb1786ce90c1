"""The commands that serve, or that write a state folder. The command line and Python both call their `run`."""
