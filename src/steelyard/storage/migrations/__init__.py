"""Conversion of files from earlier storage formats."""
