"""Digests of the code and data that determine an environment's behavior."""
