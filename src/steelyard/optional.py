"""Imports of optional dependencies."""

from types import ModuleType

from steelyard.errors import SteelyardError


def import_pandas() -> ModuleType:
    try:
        import pandas
    except ImportError:
        raise SteelyardError(
            "to_pandas() needs pandas. Install it with: pip install 'steelyard[pandas]'"
        ) from None
    return pandas
