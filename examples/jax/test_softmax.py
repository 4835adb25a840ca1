"""A JAX function, tested on JAX's default backend.

Copy this file into your project, and set `hwgate_framework = jax` and `hwgate_device = auto`. Gates
then speak of that backend. With JAX_NUM_CPU_DEVICES=4, the sharded tests run on a CPU too.
"""

import pytest

import pytest_hwgate as hw

hw.require(hw.module("jax>=0.5"))  # Without JAX, the whole file is skipped.

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
from jax.sharding import Mesh, NamedSharding, PartitionSpec  # noqa: E402

ROWS = np.linspace(-4, 4, 8 * 16, dtype="float32").reshape(8, 16)
EXPECTED = np.exp(ROWS) / np.exp(ROWS).sum(axis=-1, keepdims=True)


@jax.jit
def softmax(rows):
    weights = jnp.exp(rows - rows.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


@hw.fact
def devices(count):
    """Only JAX knows this, since it can make several devices of one CPU."""
    return jax.device_count() >= count, f"JAX has {jax.device_count()}"


def test_agrees_with_numpy():
    tolerance = 1e-3 if hw.meets(hw.tpu()) else 1e-5
    np.testing.assert_allclose(softmax(ROWS), EXPECTED, rtol=tolerance)


@pytest.mark.parametrize(
    "count", [pytest.param(n, marks=pytest.mark.requires_hw(devices(n))) for n in (1, 2, 4)]
)
def test_rows_stay_sharded(count):
    by_row = NamedSharding(Mesh(jax.devices()[:count], "rows"), PartitionSpec("rows"))
    result = softmax(jax.device_put(ROWS, by_row))
    assert result.sharding.is_equivalent_to(by_row, ndim=2)
    np.testing.assert_allclose(result, EXPECTED, rtol=1e-3)


# With the settings, this skips beside a GPU that JAX has no plugin for, or is told not to use.
@pytest.mark.requires_gpu
def test_long_rows():
    result = softmax(jax.random.normal(jax.random.key(0), (8, 2**18)))
    np.testing.assert_allclose(result.sum(axis=-1), 1, rtol=1e-3)
