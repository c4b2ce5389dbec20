"""The run directory and its files: atomic writes, checksummed serialization and logs."""
