"""Validates a `JaxEnv` and traces it into a `CompiledEnv`."""
