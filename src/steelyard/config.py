"""The base class of configs: frozen dataclasses whose field types validate their values."""

import dataclasses
import functools
from typing import Annotated, Any, Self, get_type_hints

import msgspec
from msgspec import Meta

from steelyard.errors import SteelyardError, make_unknown_name_error

Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
NonNegative = Annotated[float, Meta(ge=0, le=1e30)]
Fraction = Annotated[float, Meta(ge=0, le=1)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Base of every config. Values may be Python objects, NumPy scalars or parsed JSON."""

    def __new__(cls, **options: Any) -> Self:
        field_names = [field.name for field in dataclasses.fields(cls)]
        for name in options.keys() - field_names:
            raise make_unknown_name_error(f"{cls.__name__} option", name, field_names)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        options_class: type = type(self)
        for name, field_type in _get_field_types(options_class).items():
            value = getattr(self, name)
            try:
                builtin_value = msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())
                object.__setattr__(self, name, msgspec.convert(builtin_value, field_type))
            except (msgspec.ValidationError, AttributeError) as error:
                raise SteelyardError(f"Cannot use {name}={value!r}. {error}.") from None

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


@functools.cache
def _get_field_types(cls: type) -> dict[str, Any]:
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}
