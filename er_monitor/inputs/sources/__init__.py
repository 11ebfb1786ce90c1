"""Sources of input: files, folders of parts, object stores, Delta tables, standard input and Kafka topics."""
