"""How the offsets of ln(yield) per species, whose scale is sigma_th, act on the outputs of a model and on the data."""

from collections.abc import Callable, Sequence

import numpy as np

from hrgx.arrays import Array
from hrgx.context.blocks import BlockPlan

# Returns the offset of ln(yield) at each draw, for a label of `Observable.get_offset_name`.
OffsetFunction = Callable[[str], Array | float]


def compute_output_scale(names: Sequence[str | None], get_offset: OffsetFunction, shape: tuple[int, ...]) -> Array:
    """Return the factors (*shape, outputs) by which the model's error scales the outputs with the offsets `names`."""
    factors = {name: np.broadcast_to(np.exp(get_offset(name) if name else 0.0), shape) for name in set(names)}
    return np.stack([factors[name] for name in names], axis=-1)


def compute_offset_loadings(block: BlockPlan, names: list[str], theta: Array | None) -> Array | None:
    """Return d ln(prediction) / d offset (data, `names`) at `theta`.

    Without `theta`, return None if that depends on the parameters, as for a sum of different species.
    """
    predictor, region_count = block.predictor, len(block.predictor.inputs.index)
    is_member = np.tile([[name == other for other in names] for name in block.offset_names], (region_count, 1))
    if theta is None:
        amounts = np.random.default_rng(0).uniform(1, 2, (2, len(is_member)))
    else:
        amounts = predictor.compute_amounts(theta[:1]).reshape(1, -1)
    changes = (predictor.compute_jacobian(amounts) * amounts[..., None]).mT @ is_member
    with np.errstate(divide="ignore", invalid="ignore"):
        loadings = np.nan_to_num(changes / predictor.combine_amounts(amounts)[..., None], posinf=0, neginf=0)
    return loadings[0] if np.allclose(loadings[0], loadings[-1], rtol=0, atol=1e-9) else None
