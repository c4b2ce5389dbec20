"""The config fields for networks, preprocessing and the learning rate."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from msgspec import Meta

from steelyard.agents.base import AgentConfig
from steelyard.config import Fraction, Positive
from steelyard.errors import SteelyardError
from steelyard.specs import RunSpec

Size = Annotated[int, Meta(ge=1, le=16_384)]
PositiveFraction = Annotated[float, Meta(gt=0, le=1)]
SequenceLength = Annotated[int, Meta(ge=1, le=32)]
HiddenSizes = Annotated[tuple[Size, ...], Meta(min_length=1, max_length=16)]
Periods = Annotated[tuple[Positive, ...], Meta(max_length=16)]

NETWORK_OPTIONS = (
    "hidden", "periods", "frames", "image_size", "memory", "memory_size", "normalise"
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class NeuralConfig(AgentConfig):
    hidden: HiddenSizes | None
    """The sizes of the hidden layers."""
    periods: Periods | None = None
    """The periods of each observation component's periodic features, in standard deviations.
    None: three for observations of up to 64 components (8 for ppo), and none for larger ones."""
    frames: SequenceLength | None = None
    """The number of stacked observations. None: 2 for images, otherwise 1."""
    image_size: Annotated[int, Meta(ge=24, le=512, multiple_of=8)] = 48
    """Images are resized to a square with this side."""
    memory: bool = False
    """Append to each observation the state of a fixed reservoir over observations and actions."""
    memory_size: Size | None = None
    """The number of reservoir units. None: 128."""
    normalise: bool = True
    """Normalize observations and rewards by running statistics."""
    normalization_fraction: Fraction | None = None
    """The fraction of the run after which normalization freezes. None: 0.5, divided by
    √(steps / 30,000) in a longer run under external weights."""
    learning_rate: Positive | None
    final_rate_share: Fraction | None = None
    """The final learning rate, as a fraction of `learning_rate`. None: 0.05, or 0.01 for a
    Q-learner under random weights."""
    learning_rate_power: Positive | None = None
    """The power of the learning rate's polynomial decay. None: 1, or for a Q-learner under random
    weights √(steps / 100,000), clipped to [0.5, 2]."""

    architecture_options: ClassVar[tuple[str, ...] | None] = NETWORK_OPTIONS

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory_size and not self.memory:
            raise SteelyardError(
                f"memory_size={self.memory_size} would be ignored; pass memory=True with it."
            )

    def get_defaults(self, run_spec: RunSpec) -> dict[str, Any]:
        """The value that each field takes in this run if it is None. Subclasses extend this."""
        return {
            "frames": 2 if run_spec.has_image_observations else 1,
            "periods": (2.2, 0.97, 0.43) if run_spec.is_low_dimensional else (),
            "memory_size": 128 if self.memory else None,
            "normalization_fraction": 0.5,
            "final_rate_share": 0.05,
            "learning_rate_power": 1,
        }

    def resolve_defaults(self, run_spec: RunSpec) -> Self:
        if self.memory and (run_spec.has_image_observations or (self.frames or 1) > 1):
            raise SteelyardError(
                "memory=True supports neither images nor stacked frames. Use either memory or "
                "frames=N; for images, use frames."
            )
        defaults = self.get_defaults(run_spec).items()
        return self.replace(**{k: value for k, value in defaults if getattr(self, k) is None})
