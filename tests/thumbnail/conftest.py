import numpy as np
import pytest


@pytest.fixture
def picture():
    """A 40 x 56 picture with texture, and no symmetry to hide a turn or a flip."""
    ramp = np.add.outer(np.arange(40) * 3, np.arange(56))[..., None] * (1, 0.5, 0.2)
    return (ramp + np.random.default_rng(0).integers(0, 80, (40, 56, 3))).astype(np.uint8)
