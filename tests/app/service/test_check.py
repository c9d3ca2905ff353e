import json

import numpy as np
import orjson
import pytest

from support.course_programs import CLASSIFIER, SEQUENCE_MODEL
from support.student_programs import run_lstm


def post_check(client, request, mine, **options):
    body = orjson.dumps({"step": request, "mine": mine}, option=orjson.OPT_SERIALIZE_NUMPY)
    headers = {"Content-Type": "application/json"} | options
    return client.post("/api/check", content=body, headers=headers)


def test_a_wrong_lstm_is_diagnosed(client):
    request, mine = run_lstm("no dc_next")
    response = post_check(client, request, mine).json()
    assert (response["ok"], response["first_wrong"], response["cause"]["kind"]) == (
        False,
        "m.c.delta",
        "cell_not_carried",
    )
    first = response["arrays"]["m.c.delta"]
    # Nothing is carried into the last of the four steps, so the one before it is the first that is wrong.
    assert (first["step"], first["cell"]) == (2, [0, 2, 0])
    right = run_lstm()[1]["m.c.delta"]
    np.testing.assert_allclose(first["true"], right)
    np.testing.assert_allclose(first["difference"], mine["m.c.delta"] - right, atol=1e-15)
    assert response["arrays"]["out.W.grad"]["ok"]
    assert "记忆单元" in post_check(client, request, mine, **{"Accept-Language": "zh"}).json()["cause"]["message"]


def test_an_unknown_address_is_refused(client):
    response = post_check(client, run_lstm()[0], {"m.W.grad": [1]})
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"] == ["body", "mine", "m.W.grad"]


def test_null_is_a_wrong_element(client):
    response = post_check(client, CLASSIFIER, {"h.b.grad": [0.1, None, 0.2, 0.3]}).json()
    assert (response["ok"], response["cause"]["kind"]) == (False, "non_finite")
    assert response["arrays"]["h.b.grad"]["mine"] == [0.1, None, 0.2, 0.3]


def post_with_literals(client, step, mine):
    body = json.dumps({"step": step, "mine": mine})
    return client.post("/api/check", content=body, headers={"Content-Type": "application/json"})


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_literal_is_a_wrong_element(client, value):
    response = post_with_literals(client, CLASSIFIER, {"h.b.grad": [0.1, value, 0.2, 0.3]}).json()
    assert (response["first_wrong"], response["cause"]["kind"]) == ("h.b.grad", "non_finite")
    assert response["cause"]["message"].startswith("h.b.grad[1] is NaN or infinite")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"params": {"o.b": [np.nan]}}, "o.b[0] is not a finite number"),
        ({"optimizer": {"lr": np.inf}}, "lr"),
        ({"layers": [{"type": "\ud800"}]}, "not valid JSON"),
    ],
)
def test_the_step_stays_strict_beside_a_non_finite_literal(client, fields, expected):
    response = post_with_literals(client, CLASSIFIER | fields, {"o.b.grad": [np.nan]})
    assert response.status_code == 422
    assert expected in response.json()["detail"][0]["msg"]


def test_a_string_is_refused_with_its_index(client):
    response = post_check(client, CLASSIFIER, {"h.b.grad": [0.1, "1_0", 0.2, 0.3]})
    assert response.status_code == 422
    assert response.json()["detail"][0]["msg"] == "h.b.grad[1] is the string “1_0”, but must be a real number."


def test_prepare_gives_the_paths_of_the_neutral_values(client):
    def get_paths(**options):
        response = client.post("/api/check/prepare", json={"step": SEQUENCE_MODEL, **options}).json()
        return [replacement["path"] for replacement in response["replacements"]]

    assert get_paths() == [["params", "r.b"], ["layers", 0, "initial_state", "h"], ["params", "o.b"]]
    assert get_paths(parameters=False) == [["layers", 0, "initial_state", "h"]]
    assert get_paths(initial_states=False) == [["params", "r.b"], ["params", "o.b"]]
