import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nablascope.engine.analysis.flow.loss_flow import compute_gradient_flow
from support.lessons import is_close


def cross_correlate(kernel, image):
    return (sliding_window_view(image, kernel.shape) * kernel).sum(axis=(2, 3))


def dilate_matrix(matrix):
    """Insert a zero between adjacent elements of `matrix`."""
    return np.kron(matrix, [[1, 0], [0, 0]])[:-1, :-1]


def count_parameters(case, layer):
    return case[f"{layer}.W.value"].size + case[f"{layer}.b.value"].size


def list_input_elements(case):
    addresses = (factor.cell for term in case.explanation.terms for factor in term.factors)
    return [address for address in addresses if address and address.startswith("input.")]


def count_reached_tokens(trace):
    """Return, for each prediction, the number of tokens with a nonzero δ."""
    return np.count_nonzero(compute_gradient_flow(trace.prepared_step, "words.a").norms, axis=1).tolist()


def test_shared_weights(cases):
    lesson, transposed, dense = cases
    lesson.assert_quoted_numbers(lesson["conv.z.value"].size, count_parameters(lesson, "conv"))
    assert len(list_input_elements(lesson)) == 9
    image = lesson["input.a.value"][0, 0]
    rightwards, downwards = image[:, 2:] - image[:, :-2], image[2:] - image[:-2]
    assert is_close(lesson["conv.z.value"], cross_correlate(np.ones((3, 1)), rightwards))
    assert is_close(transposed["conv.z.value"], cross_correlate(np.ones((1, 3)), downwards))
    dense.assert_quoted_numbers(dense["dense.z.value"].size, count_parameters(dense, "dense"))


def test_output_size(cases):
    _, padded, strided, dilated = cases
    assert [case["conv.z.value"].shape[2:] for case in cases] == [(6, 6), (8, 8), (3, 3), (4, 4)]
    assert len(list_input_elements(padded)) == 4
    assert is_close(strided["input.a.delta"][0, 0] != 0, np.pad(np.ones((7, 7)), (0, 1)))
    assert list_input_elements(dilated)[-1] == "input.a.value[0,0,4,4]"


def test_pooling(cases):
    lesson, by_one, by_two = cases
    image, pooled = lesson["input.a.value"], lesson["pool.a.value"]
    assert pooled.size == image.size / 4
    assert pooled[pooled > 0].tolist() == [9, 3, 6]
    assert is_close(by_one["input.a.value"], np.roll(image, 1, axis=3))
    assert is_close(by_one["pool.a.value"], pooled)
    assert by_one.trace.loss == lesson.trace.loss
    assert is_close(by_two["input.a.value"], np.roll(image, 2, axis=3))
    assert is_close(by_two["pool.a.value"], np.roll(pooled, 1, axis=3))


def test_pooling_backward(cases):
    lesson, average, overlapping = cases
    upstream_delta, maxima = (np.kron(lesson[f"pool.a.{kind}"], np.ones((2, 2))) for kind in ("delta", "value"))
    assert is_close(lesson["input.a.delta"], upstream_delta * (lesson["input.a.value"] == maxima))
    assert (lesson["input.a.value"][0, 0, 1, 1], lesson.explanation.value) == (9, 4)
    assert is_close(average["input.a.delta"], upstream_delta / 4)
    assert overlapping.term_values == [1] * 4


def test_turned_kernel(cases):
    lesson, strided, dilated = cases
    quarter_turns = 2
    lesson.assert_quoted_numbers(90 * quarter_turns)
    rotated = np.rot90(lesson["conv.W.value"][0, 0], quarter_turns)
    delta = [case["conv.z.delta"][0, 0] for case in cases]
    assert 4 * delta[0][0, 0] in lesson.term_values
    assert is_close(lesson["input.a.delta"], cross_correlate(rotated, np.pad(delta[0], 1)))
    assert len(strided.term_values) == 1
    assert is_close(strided["input.a.delta"], cross_correlate(rotated, np.pad(dilate_matrix(delta[1]), 1)))
    assert is_close(dilated["input.a.delta"], cross_correlate(dilate_matrix(rotated), np.pad(delta[2], 2)))


def test_kernel_gradient(cases):
    lesson, bias, strided = cases
    delta = lesson["conv.z.delta"][0, 0]
    lesson.assert_quoted_numbers(lesson.explanation.value)
    assert len(lesson.term_values) == 4
    assert is_close(lesson["conv.W.grad"], cross_correlate(delta, lesson["input.a.value"][0, 0]))
    assert bias.explanation.value == delta.sum() == 5
    assert is_close(strided["conv.W.grad"], cross_correlate(dilate_matrix(delta), strided["input.a.value"][0, 0]))


def test_small_cnn(cases):
    lesson, smooth, trained = cases
    a, reached = lesson["conv.a.value"], lesson["conv.z.delta"] != 0
    assert (a == np.kron(lesson["pool.a.value"], np.ones((2, 2))))[reached].all()
    assert (a > 0)[reached].all()
    lesson.assert_for_most_seeds(lambda trace: 0 < (trace["conv.z.delta"] != 0).mean() <= 0.25)
    smooth.assert_for_most_seeds(lambda trace: trace["conv.z.delta"].all())
    trained.assert_training_for_most_seeds(lambda loss, accuracy: accuracy > 0.9)


def test_n_grams(cases):
    lesson, apart, dilated = cases
    assert lesson["conv.a.value"][0].ravel().tolist() == [0, 0, 1, 0]
    assert apart["conv.z.value"][1].ravel().tolist() == [-1, -1, 0, 0]
    assert apart["pool.a.value"].ravel().tolist() == [1, 0]
    assert dilated["pool.a.value"].ravel().tolist() == [0, 1]


def test_receptive_field(cases):
    _, stacked, dilated = cases
    for case, token_count in zip(cases, (2, 5, 16), strict=True):
        case.assert_for_most_seeds(
            lambda trace, token_count=token_count: (
                count_reached_tokens(trace) == [min(step, token_count) for step in range(1, 11)]
            ),
            seed_count=5,
        )
    assert stacked.trace.plan.parameter_count == dilated.trace.plan.parameter_count


def test_max_over_time(cases):
    lesson, k_max, chunks = cases
    assert (lesson["input.a.value"][0] > 0.5).sum(axis=0).tolist() == [1, 3]
    complaint, praise = lesson["pool.a.value"][0]
    assert complaint == praise
    lesson.assert_quoted_numbers(praise)
    k_max.assert_quoted_numbers(*k_max["pool.a.value"][0, :, 1])
    assert (chunks["pool.a.value"][0].T > 0.5).tolist() == [[True, False, False], [False, True, True]]
