"""Tell people of alerts, through Apprise."""
