"""Read Kafka topics as sources."""
