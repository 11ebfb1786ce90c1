"""Turn files, frames and Kafka topics into batches of valid events, and gold files into gold."""
