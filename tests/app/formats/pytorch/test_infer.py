"""An inferred network gives the PyTorch model's loss and gradients; whatever is undetermined is rejected."""

import numpy as np
import pytest

from nablascope.engine import run

torch = pytest.importorskip("torch")
nn = torch.nn

RELU, FLATTEN = {"type": "activation", "activation": "relu"}, {"type": "flatten"}
CONV1D, CONV2D = ({"type": f"conv{rank}d", "stride": 1, "padding": 0} for rank in (1, 2))
LOSSES = {"mse": nn.MSELoss(), "cross_entropy": nn.CrossEntropyLoss(), "binary_cross_entropy": nn.BCEWithLogitsLoss()}
MODELS = {
    "deep": (
        nn.Sequential(*[m for _ in range(6) for m in (nn.Linear(3, 3), nn.Sigmoid())], nn.Linear(3, 2)),
        {"activation": "sigmoid", "loss": "cross_entropy"},
    ),
    "one module": (nn.Linear(3, 2), {"loss": "binary_cross_entropy"}),
    "adjacent modules have no activation": (
        nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2)),
        {"activation": "relu"},
    ),
    "leading and trailing modules": (
        nn.Sequential(nn.Flatten(), nn.Linear(3, 4), nn.Dropout(0), nn.Tanh(), nn.Linear(4, 2), nn.ReLU()),
        {
            "modules": {0: FLATTEN, 2: {"type": "dropout", "rate": 0}, 3: RELU | {"activation": "tanh"}, 5: RELU},
            "loss": "cross_entropy",
        },
    ),
    "strided, on a non-square image": (
        nn.Sequential(
            nn.Conv2d(2, 3, (3, 2), 2, (1, 0)), nn.AvgPool2d(2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(18, 2)
        ),
        {
            "input_shape": [2, 7, 6],
            "modules": {
                0: CONV2D | {"stride": 2, "padding": [1, 0]},
                1: {"type": "avg_pool", "size": 2, "stride": 1},
                2: RELU,
                3: FLATTEN,
            },
        },
    ),
    "global pooling": (
        nn.Sequential(
            nn.Conv2d(1, 2, 3, padding="same", dilation=2), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(2, 2)
        ),
        {
            "input_shape": [1, 5, 5],
            "modules": {0: CONV2D | {"padding": "same", "dilation": 2}, 1: {"type": "global_max_pool"}, 2: FLATTEN},
        },
    ),
    "conv1d and flatten": (
        nn.Sequential(nn.Conv1d(2, 3, 2), nn.ReLU(), nn.Conv1d(3, 3, 2), nn.Flatten(), nn.Linear(12, 2)),
        {"input_shape": [2, 6], "activation": "relu", "modules": {0: CONV1D, 2: CONV1D, 3: FLATTEN}},
    ),
}


@pytest.mark.parametrize(("model", "options"), MODELS.values(), ids=MODELS)
def test_loss_and_gradients_equal_pytorch(client, model, options):
    torch.manual_seed(0)
    for parameter in model.double().parameters():
        nn.init.normal_(parameter, std=0.5)
    arrays = {key: value.tolist() for key, value in sorted(model.state_dict().items())}  # as .safetensors has them
    response = client.post("/api/infer", json={"arrays": arrays, **options})
    assert response.status_code == 200, response.text
    step = response.json()["step"]
    x = torch.tensor(run(step)["input.a.value"], requires_grad=True)
    target = torch.eye(2, dtype=torch.float64)[torch.arange(len(x)) % 2]
    trace = run(
        {key: step[key] for key in ("layers", "params", "loss")} | {"input": x.tolist(), "target": target.tolist()}
    )
    loss = LOSSES[options.get("loss", "mse")](model(x.mT if x.ndim == 3 else x), target)
    loss.backward()
    assert trace.loss == pytest.approx(loss.item(), rel=1e-10)
    np.testing.assert_allclose(trace["input.a.delta"], x.grad, atol=1e-10)
    first_weight = next(iter(trace.plan.parameters))
    np.testing.assert_allclose(trace[f"{first_weight}.grad"], next(model.parameters()).grad, atol=1e-10)


def get_error(client, model, **options):
    arrays = {key: value.tolist() for key, value in model.state_dict().items()}
    response = client.post("/api/infer", json={"arrays": arrays, **options})
    assert response.status_code == 422, response.text
    [error] = response.json()["detail"]
    return ".".join(error["loc"][1:]), error["msg"]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (nn.ParameterDict({"W1": torch.ones(2, 2)}), "not a state_dict"),
        (nn.ModuleDict({"decoder": nn.Linear(3, 8), "encoder": nn.Linear(8, 3)}), "decoder.weight is not a key"),
        (nn.ModuleDict({"blocks": nn.ModuleList([nn.Linear(2, 2)] * 2)}), "blocks.0.weight is not a key"),
        (nn.Sequential(nn.Sequential(nn.Linear(2, 2))), "0.0.weight is not a key"),
        *[
            (nn.Sequential(nn.Linear(2, 4), module), "1.weight is a vector")
            for module in (nn.GroupNorm(2, 4), nn.PReLU(4), nn.LayerNorm(4), nn.BatchNorm1d(4))
        ],
        (nn.Sequential(nn.Embedding(4, 4), nn.Linear(4, 2)), "0.weight has no bias"),
        (nn.Sequential(nn.GRU(2, 2)), "recurrent"),
        (nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))), "original0 is not the weight"),
        (nn.Sequential(nn.ConvTranspose2d(2, 3, 2)), "0.weight is not the weight"),
        (nn.Sequential(nn.Conv3d(1, 2, 2)), "0.weight is not the weight"),
        (nn.Sequential(nn.Conv2d(1, 4, 2), nn.Conv2d(4, 4, 2, groups=2)), "does not match the output"),
        (nn.Sequential(nn.Linear(2, 2), nn.Conv2d(2, 2, 1)), "does not match the output"),
    ],
)
def test_other_files_are_rejected_with_the_alternative(client, model, cause):
    location, message = get_error(client, model, activation="relu")
    assert location == "arrays"
    assert cause in message
    assert "import the weights" in message


MLP = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2))
CNN = nn.Sequential(nn.Conv1d(2, 3, 2), nn.Flatten(), nn.Linear(9, 2))


@pytest.mark.parametrize(
    ("model", "options", "expected_location"),
    [
        (MLP, {}, "activation"),
        (nn.Sequential(nn.Tanh(), *MLP), {"activation": "relu"}, "modules.0"),
        (nn.Sequential(MLP[0], nn.Dropout(), *MLP[1:]), {"activation": "relu"}, "modules.1"),
        (MLP, {"activation": "relu", "modules": {4: RELU}}, "modules.3"),
        (MLP, {"activation": "relu", "modules": {0: RELU}}, "modules.0"),
        (MLP, {"activation": "relu", "modules": {"x": RELU}}, "modules.x"),
        (MLP, {"modules": {1: CONV1D}}, "modules.1"),
        (MLP, {"modules": {1: {"type": "max_pool", "size": 2}}}, "modules.1"),
        (MLP, {"modules": {1: RELU, 3: RELU | {"activation": "softmax"}}, "loss": "cross_entropy"}, "modules.3"),
        (MLP, {"activation": "relu", "input_shape": [1, 2]}, "input_shape"),
        (CNN, {"activation": "relu", "input_shape": [2, 4]}, "modules.0"),
        (CNN, {"modules": {0: {"type": "conv1d", "padding": 0}}}, "modules.0.stride"),
        (CNN, {"modules": {0: CONV1D, 1: FLATTEN}}, "input_shape"),
        (CNN, {"modules": {0: CONV1D, 1: FLATTEN}, "input_shape": [2, 5]}, "input_shape"),
        (CNN, {"modules": {0: CONV1D, 1: FLATTEN}, "input_shape": [4, 4]}, "input_shape"),
        # This nn.Linear acts on the time axis, and dense would act on the channels.
        (
            nn.Sequential(nn.Conv1d(2, 3, 2), nn.Linear(3, 2)),
            {"modules": {0: CONV1D}, "input_shape": [2, 4]},
            "input_shape",
        ),
    ],
)
def test_a_missing_or_inconsistent_choice_is_named(client, model, options, expected_location):
    assert get_error(client, model, **options)[0] == expected_location
