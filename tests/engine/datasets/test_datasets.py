from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nablascope.engine import RefusalError, run
from nablascope.engine.datasets.registry import AnyDataset

FLATTEN, LAST_STATE_GRU, SEQUENCE_GRU = (
    {"type": "flatten"},
    {"type": "gru", "units": 2, "output": "last"},
    {"type": "gru", "units": 2},
)
EMBEDDING = {"type": "embedding", "vocabulary": 8, "units": 2}


def sample_batch(task, output_count, *layers, seed=0, step_index=0, **fields):
    layers = [*layers, {"type": "dense", "units": output_count}]
    trace = run({"layers": layers, "data": {"task": task, **fields}, "seed": seed, "step_index": step_index})
    return trace["input.a.value"], trace["loss.target.value"], trace.prepared_step.labels


@pytest.mark.parametrize("task", get_args(get_args(AnyDataset)[0]))
def test_the_editor_has_a_hint_and_a_title_and_default_for_each_field(task):
    assert task.__doc__
    for name, field in task.model_fields.items():
        assert name == "task" or (field.title and not field.is_required())


def test_seeded_batches_are_reproducible():
    assert sample_batch("spirals", 1, batch=2)[0].tolist() == [[0.03, 0.72], [0.52, -0.64]]
    assert sample_batch("digits", 10, FLATTEN, seed=1)[0][0, 0, 5].tolist() == [
        0.0,
        0.0,
        0.0,
        0.13,
        1.0,
        0.76,
        0.68,
        1.0,
        0.52,
        0.0,
        0.0,
        0.0,
    ]
    assert sample_batch("remember", 4, LAST_STATE_GRU, step_index=3, length=6)[2].tokens[0] == [
        "A",
        "z",
        "z",
        "w",
        "z",
        "y",
    ]
    assert sample_batch("sine", 1, length=3)[0][0, :, 0].tolist() == [-0.66, -0.95, -0.98]


def test_each_step_and_seed_has_its_own_batch():
    batches = [
        sample_batch("adding", 1, LAST_STATE_GRU, **options)[0].tobytes()
        for options in ({}, {}, {"seed": 1}, {"step_index": 1})
    ]
    assert batches[0] == batches[1]
    assert len(set(batches)) == 3


def test_xor_suits_one_output_or_two():
    x, y, _ = sample_batch("xor", 1, batch=7)
    assert_array_equal(y[:, 0], x[:, 0] != x[:, 1])
    _, both, labels = sample_batch("xor", 2, batch=7)
    assert_array_equal(both, np.hstack([1 - y, y]))
    assert labels.classes == ["0", "1"]


def test_spiral_points_lie_on_their_own_arm():
    x, y, _ = sample_batch("spirals", 3, arms=3, noise=0)
    points = x[:, 0] + 1j * x[:, 1]
    unwound = points / np.abs(points) * np.exp(-2j * np.pi * np.abs(points))
    assert_allclose(unwound, np.exp(2j * np.pi * y.argmax(1) / 3), atol=0.12)


@pytest.mark.parametrize(("task", "count"), [("digits", 10), ("shapes", 4)])
def test_images_are_nearest_to_their_own_class(task, count):
    (x, y, _), (new_x, new_y, _) = (sample_batch(task, count, FLATTEN, batch=100, seed=seed) for seed in (0, 1))
    distances = np.square(new_x[:, None] - x).sum((2, 3, 4))
    assert (y[distances.argmin(1)] == new_y).all(1).mean() > 0.9


def test_shift_moves_a_drawing_by_whole_pixels():
    drawing = np.arange(36).reshape(6, 6) / 100
    x, y, _ = sample_batch("digits", 10, FLATTEN, size=6, drawing=drawing.tolist(), label=7, shift=-2)
    assert_array_equal(x[0, 0], np.pad(drawing[:, 2:], ((0, 0), (0, 2))))
    assert y[0].argmax() == 7
    assert_array_equal(x[1:, ..., :4], sample_batch("digits", 10, FLATTEN, size=6)[0][1:, ..., 2:])


def test_a_drawing_is_resized_to_the_image_size():
    x, _, _ = sample_batch("shapes", 4, FLATTEN, size=7, drawing=[[0, 1], [0, 1]])
    assert x[0, 0].tolist() == [[0, 0, 0, 0.5, 1, 1, 1]] * 7


@pytest.mark.parametrize(
    ("text", "split", "tokens"),
    [
        ("Don't stop, café!", "words", ["Don't", "stop", ",", "café", "!"]),
        ("我爱NLP。", "words", ["我", "爱", "NLP", "。"]),
        ("नमस्ते दुनिया", "words", ["नमस्ते", "दुनिया"]),
        ("a  b", "characters", ["a", "␣", "b"]),
    ],
)
def test_tokens(text, split, tokens):
    assert sample_batch("sentence", 1, LAST_STATE_GRU, text=f"{text} | yes", split=split)[2].tokens == [tokens]


def test_lines_make_a_ragged_batch_of_ids_or_one_hot_vectors():
    text = "a b a | x\n\nc｜y\nb c | z"
    ids, y, labels = sample_batch("sentence", 3, EMBEDDING, LAST_STATE_GRU, text=text)
    assert (ids.tolist(), labels.classes) == ([[0, 1, 0], [2, 0, 0], [1, 2, 0]], ["x", "y", "z"])
    assert_array_equal(y, np.eye(3))
    assert sample_batch("sentence", 3, LAST_STATE_GRU, text=text)[0][1].tolist() == [[0, 0, 1], [0, 0, 0], [0, 0, 0]]


def test_next_token():
    _, y, labels = sample_batch("next_token", 3, SEQUENCE_GRU, text="a b a c\nc b")
    assert (labels.tokens, labels.classes) == ([["a", "b", "a"], ["c"]], ["a", "b", "c"])
    assert (y @ [1, 2, 3]).tolist() == [[2, 1, 3], [2, 0, 0]]


def test_sine_and_adding():
    x, y, _ = sample_batch("sine", 1, period=8)
    assert_array_equal(x[:, 1:], y[:, :-1])
    assert_allclose(x[:, 4:], -x[:, :-4], atol=0.011)
    x, y, _ = sample_batch("adding", 1, LAST_STATE_GRU)
    assert_array_equal(x[..., 1].reshape(-1, 6).sum(1), 1)
    assert_allclose(y[:, 0], x.prod(2).sum(1))


def test_only_the_first_token_determines_the_remember_target():
    _, y, labels = sample_batch("remember", 4, LAST_STATE_GRU)
    assert [row[0] for row in labels.tokens] == [labels.classes[number] for number in y.argmax(1)]
    assert not {token for row in labels.tokens for token in row[1:]} & set(labels.classes)


def test_the_decoder_input_is_the_target_delayed_by_one_step():
    x, y, labels = sample_batch("reverse", 4, {"type": "encoder_decoder", "cell": "rnn", "units": 2})
    assert_array_equal(y, x[:, ::-1])
    assert labels.decoder_tokens == [["▸", *row[:0:-1]] for row in labels.tokens]


@pytest.mark.parametrize(
    ("task", "layers", "fields", "cause"),
    [
        ("xor", [SEQUENCE_GRU], {}, "generates vectors"),
        ("remember", [SEQUENCE_GRU], {"length": 4}, "output size 4 per sample"),
        ("remember", [EMBEDDING, LAST_STATE_GRU], {"symbols": 5}, "10 distinct tokens"),
        ("remember", [LAST_STATE_GRU], {"batch": 512, "length": 2000, "symbols": 26}, "limit"),
        ("digits", [FLATTEN], {"drawing": [[1.0, 0.0]]}, "square"),
        ("sentence", [LAST_STATE_GRU], {"text": "no class"}, "its class"),
        ("next_token", [], {"text": "alone"}, "no next token"),
        ("next_token", [], {"text": "a " * 2001}, "time steps"),
    ],
)
def test_invalid_dataset_settings(task, layers, fields, cause):
    with pytest.raises(RefusalError, match=cause):
        sample_batch(task, 4, *layers, **fields)
