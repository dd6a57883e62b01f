"""The sampling options of `calibrate`."""

from dataclasses import dataclass

from hrgx.errors import InputError, check_choice, check_integer

_DRAW_MULTIPLE = 16
_OPTION_MINIMA = {"walkers": 8, "ensembles": 2, "draws": 4, "ess": 1, "burn_in": 16, "steps": 4, "max_steps": 4}


@dataclass(frozen=True)
class SamplingOptions:
    walkers: int = 256
    ensembles: int = 4
    draws: int | None = None
    ess: int = 4000
    burn_in: int | None = None
    steps: int | None = None
    max_steps: int = 20_000
    start: str = "mode"

    def __post_init__(self) -> None:
        check_choice("start", self.start, ("mode", "prior"))
        for name, minimum in _OPTION_MINIMA.items():
            if (value := getattr(self, name)) is not None:
                check_integer(name, value, minimum)
                object.__setattr__(self, name, int(value))  # JSON cannot store NumPy integers
        if self.walkers % self.ensembles or self.walkers < 4 * self.ensembles:
            raise InputError(f"walkers={self.walkers} must divide into {self.ensembles} equal ensembles of 4 or more.")
        if self.steps and self.steps % self.draw_count:
            raise InputError(f"steps={self.steps} must be a multiple of draws={self.draw_count}.")

    @property
    def draw_count(self) -> int:
        """The draws per walker in the result; known before sampling."""
        return self.draws or self.steps or max(4, -(-4 * self.ess // (self.walkers * _DRAW_MULTIPLE))) * _DRAW_MULTIPLE


SAMPLING_OPTION_NAMES = tuple(SamplingOptions.__dataclass_fields__)
