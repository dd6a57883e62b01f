"""matplotlib's types for annotations. At run time they are forward references, so that matplotlib is not imported."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ForwardRef, TypeAlias

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
    from matplotlib.typing import ColorType as ColorType
else:
    Axes, Figure, ColorType = map(ForwardRef, ("Axes", "Figure", "ColorType"))

AxesArgument: TypeAlias = Axes | Sequence[Axes] | None  # one Axes per panel, or None for a new figure
