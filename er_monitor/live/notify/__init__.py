"""Send notifications of alerts through Apprise."""
