import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nablascope.engine import run
from support.networks import create_example_layer


def initialize_parameters(*layers, sizes=(1, 100), seed=0):
    """The parameters of layers that end in one output."""
    tail = [{"type": "flatten"}, {"type": "dense", "name": "end", "units": 1}]
    return run({"layers": [*layers, *tail], "input": np.ones(sizes), "target": [[0]], "seed": seed}).tape.params


def create_dense(**options):
    return {"type": "dense", "name": "it", "units": 300, **options}


@pytest.mark.parametrize(
    ("layer", "sizes", "variance"),
    [
        (create_dense(), (1, 100), 2 / 400),
        (create_dense(activation="relu"), (1, 100), 2 / 100),
        (create_dense(activation="relu", init="xavier"), (1, 100), 2 / 400),
        (create_dense(init="he", gain=3), (1, 100), 9 * 2 / 100),
        (create_dense(init="normal", gain=0.1), (1, 100), 0.01),
        (create_example_layer("conv2d", name="it", filters=100, activation="relu"), (1, 30, 3, 3), 2 / (30 * 9)),
        (create_example_layer("conv2d", name="it", filters=100), (1, 30, 3, 3), 2 / (130 * 9)),
    ],
)
def test_the_variance_follows_the_scheme(layer, sizes, variance):
    params = initialize_parameters(layer, sizes=sizes)
    assert np.mean(params["it.W"] ** 2) == pytest.approx(variance, rel=0.03)
    assert not params["it.b"].any()


@pytest.mark.parametrize("units", [30, 100, 300])
def test_orthogonal_weights_have_the_gain_as_every_singular_value(units):
    assert_allclose(
        np.linalg.svdvals(initialize_parameters(create_dense(units=units, init="orthogonal", gain=2))["it.W"]), 2
    )


def test_an_identity_kernel_reproduces_the_image():
    image = np.random.default_rng(0).normal(size=(1, 3, 4, 4))
    trace = run(
        {"layers": [create_example_layer("conv2d", init="identity", padding="same")], "input": image, "target": image}
    )
    assert trace.loss == 0


def test_recurrent_matrices_and_forget_bias_have_separate_initializers():
    layer = create_example_layer("lstm", init="zeros", recurrent_init="identity", recurrent_gain=1.2, forget_bias=1)
    params = initialize_parameters(layer, {"type": "layer_norm"}, sizes=(1, 2, 3))
    assert_array_equal(params["lstm1.W_hg"], 1.2 * np.eye(4))
    assert_array_equal([params["lstm1.b_f"], params["layer_norm1.gamma"]], 1)
    assert not any(params[name].any() for name in ("lstm1.W_xi", "lstm1.b_i", "layer_norm1.beta"))


def test_a_parameter_depends_only_on_the_seed_and_its_name():
    W = initialize_parameters(create_dense())["it.W"]
    assert_array_equal(initialize_parameters(create_dense(name="first", units=100), create_dense())["it.W"], W)
    assert not np.allclose(initialize_parameters(create_dense(), seed=1)["it.W"], W)
    assert not np.allclose(initialize_parameters(create_dense(name="other"))["other.W"], W)


def test_dropout_preserves_the_mean_and_depends_on_step_index():
    x = np.ones((50, 100))
    request = {"layers": [{"type": "dropout", "rate": 0.2}], "input": x, "target": x}
    first, repeated, second = (run(request | {"step_index": index})["dropout1.a.value"] for index in (0, 0, 1))
    assert set(first.flat) == {0, 1.25}
    assert first.mean() == pytest.approx(1, abs=0.03)
    assert_array_equal(first, repeated)
    assert (first != second).any()
