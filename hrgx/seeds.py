"""Random seeds. Each fit draws from its own stream, so its numbers do not depend on the other fits of a sweep."""

import hashlib
import secrets

import numpy as np

from hrgx.errors import check_integer


def resolve_seed(seed: int | None) -> int:
    """Return the validated `seed`, or a random one if it is None."""
    if seed is None:
        return secrets.randbits(32)
    check_integer("seed", seed, 0)
    return int(seed)


def derive_seed_sequence(seed: int, *labels: object) -> np.random.SeedSequence:
    """Return a seed sequence that depends only on `seed` and on the `repr` of `labels`."""
    return np.random.SeedSequence([seed, int.from_bytes(hashlib.sha256(repr(labels).encode()).digest()[:16])])


def derive_seed(seed: int, *labels: object) -> int:
    return int(derive_seed_sequence(seed, *labels).generate_state(1)[0])


def derive_generator(seed: int, *labels: object) -> np.random.Generator:
    return np.random.default_rng(derive_seed_sequence(seed, *labels))
