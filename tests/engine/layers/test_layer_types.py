"""Invariants of every layer type, on every input layout and with every option."""

from functools import cache
from xml.etree import ElementTree

import numpy as np
import pytest

from nablascope.app.service.mathml import convert_to_mathml
from nablascope.engine import run
from nablascope.engine.analysis.explain import format_formula
from nablascope.engine.execution.trace import format_element_address
from nablascope.engine.layers.registry import LAYER_TYPES
from support.calculus import assert_explains, assert_finite_differences_agree, assert_rules_hold, sample_indices
from support.networks import create_layer_request, list_variants

VARIANTS = list_variants()
every_variant = pytest.mark.parametrize("name", VARIANTS)


@cache
def get_trace(name):
    return run(create_layer_request(**VARIANTS[name]))


def test_every_layer_type_has_an_example_that_runs():
    assert {arguments["kind"] for arguments in VARIANTS.values()} == set(LAYER_TYPES)


@every_variant
def test_the_plan_declares_every_array(name):
    trace = get_trace(name)
    recorded = {"value": trace.tape.values | trace.tape.params, "delta": trace.tape.deltas, "grad": trace.tape.grads}
    assert {f"{tensor}.{kind}" for kind, arrays in recorded.items() for tensor in arrays} == {
        address for address in trace if not address.endswith(".updated")
    }
    for address, array_ref in trace.array_refs.items():
        array, shape = trace[address], array_ref.tensor.shape
        assert (array.shape, array.dtype) == (shape.sizes, np.float64), address
        for sample, length in enumerate(shape.lengths):
            assert not array[sample, length:].any(), address


@every_variant
def test_finite_differences_agree(name):
    assert_finite_differences_agree(get_trace(name))


@every_variant
def test_rules_give_the_fused_result(name):
    assert_rules_hold(get_trace(name))


@every_variant
def test_an_array_comes_after_those_that_it_reads(name):
    trace = get_trace(name)
    positions = {address: position for position, address in enumerate(trace)}
    for address, terms in trace.rules.items():
        unrolled_name = trace.array_refs[address].tensor.unrolled_name
        for element in (element for term in terms for element in term.iterate_elements()):
            is_from_another_time_step = unrolled_name and element.array_ref.tensor.unrolled_name == unrolled_name
            assert is_from_another_time_step or positions[element.array_ref.address] < positions[address], (
                address,
                element.array_ref.address,
            )


@pytest.mark.parametrize("kind", LAYER_TYPES)
def test_every_element_is_explained(kind):
    trace = run(create_layer_request(kind, **({"units": 2} if "units" in LAYER_TYPES[kind].model_fields else {})))
    for address, array_ref in trace.array_refs.items():
        for index in np.ndindex(trace[address].shape):
            assert_explains(trace, format_element_address(array_ref, index))


@every_variant
def test_sampled_elements_are_explained_with_each_option(name):
    trace = get_trace(name)
    for address, array_ref in trace.array_refs.items():
        for index in sample_indices(trace[address], 1):
            assert_explains(trace, format_element_address(array_ref, index))


@every_variant
def test_formulas_become_mathml(name):
    trace = get_trace(name)
    pieces = {piece for array_ref in trace.array_refs.values() for piece in format_formula(trace, array_ref)}
    for latex in pieces.union(*(node.layer.get_equations() for node in trace.plan.nodes.values())):
        text = "".join(ElementTree.fromstring(convert_to_mathml(latex)).itertext())
        assert text
        assert not set(text) & set("\\#_"), latex
