"""The request editor that repair, remedies, the check and the weight import share."""

import numpy as np
import pytest

from nablascope.engine import RefusalError, run
from nablascope.engine.request.editor import RequestEditor, get_at_path, iterate_layers, set_at_path


def create_dense(name):
    return {"type": "dense", "name": name, "units": 2}


@pytest.fixture(scope="module")
def trace():
    residual = {"type": "residual", "layers": [create_dense("b")]}
    layers = [create_dense("a"), {"type": "parallel", "branches": [[residual], [create_dense("c")]]}]
    params = {"a.W": np.eye(2), "c.W": [[1, 2], [3, 4]]}
    return run({"layers": layers, "input": np.ones(2), "target": [0] * 4, "params": params, "optimizer": {"lr": 0.5}})


@pytest.fixture
def editor(trace):
    return RequestEditor(trace.prepared_step.request)


def test_unedited_request_has_only_its_given_fields_and_the_same_loss(trace, editor):
    assert list(editor.data) == ["layers", "input", "target", "params", "optimizer"]
    assert editor.layers == trace.prepared_step.request.model_dump(exclude_unset=True)["layers"]
    assert editor.get_changes() == {}
    assert run(editor.build_request()).loss == trace.loss


def test_layer_paths_equal_those_of_the_plan(trace, editor):
    assert [path for path, _ in iterate_layers(editor.layers)] == [node.path for node in trace.plan.nodes.values()]


def test_layer_is_tracked_after_it_moves(trace, editor):
    node = trace.plan.nodes["b"]
    editor.replace_layer(node, {"type": "layer_norm"}, editor.get_layer(node))
    editor.replace_layer(node, editor.get_layer(node), {"type": "activation"})
    editor.get_layer(node)["bias"] = False
    expected = [{"type": "layer_norm"}, create_dense("b") | {"bias": False}, {"type": "activation"}]
    assert get_at_path(editor.get_changes(), node.path[:-1]) == expected


def test_setting_a_default_or_an_equal_value_is_not_a_change(trace, editor):
    editor.get_layer(trace.plan.nodes["b"])["bias"] = True
    editor.update_object("params", **{"a.W": [[1, 0], [0, 1]]})
    editor.remove_parameters("b.W")
    assert editor.get_changes() == {}


def test_edits_do_not_modify_the_original_request(trace, editor):
    editor.remove_parameters("a.W")
    editor.update_object("optimizer", clip_norm=1.0)
    assert editor.get_changes() == {"params": {"c.W": [[1, 2], [3, 4]]}, "optimizer": {"lr": 0.5, "clip_norm": 1.0}}
    assert list(trace.prepared_step.request.params) == ["a.W", "c.W"]


def test_invalid_edit_is_rejected_with_its_path(editor):
    set_at_path(editor.data, ("layers", 0, "units"), 0)
    with pytest.raises(RefusalError) as error:
        editor.build_request()
    assert error.value.path == ("layers", 0, "units")


def test_set_at_path_creates_missing_objects():
    data = {"layers": [{"initial_state": None}]}
    assert get_at_path(data, ("layers", 0, "initial_state", "h")) is None
    set_at_path(data, ("layers", 0, "initial_state", "h"), [1])
    set_at_path(data, ("optimizer", "state", "steps"), 2)
    assert data == {"layers": [{"initial_state": {"h": [1]}}], "optimizer": {"state": {"steps": 2}}}
