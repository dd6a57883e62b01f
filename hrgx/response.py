"""The batched array functions through which fits evaluate a model."""

from abc import ABC, abstractmethod
from typing import Protocol

from hrgx.arrays import Array


class Response(Protocol):
    """Maps points (n, inputs) to values (n, outputs), with a row of NaN where the model is undefined.

    The values at a point do not depend on the other points of the call. Responses are picklable and thread-safe.
    """

    @property
    def inputs(self) -> tuple[str, ...]: ...

    @property
    def outputs(self) -> tuple[str, ...]: ...

    def __call__(self, points: Array, /) -> Array: ...


class UncertainResponse(ABC):
    """Base class of responses, such as emulators, whose own covariance enters the likelihood."""

    @abstractmethod
    def distribution(self, points: Array, /) -> tuple[Array, Array]:
        """Return the means (n, outputs) and their covariance (n, outputs, outputs)."""
