"""Hypotheses about the forward pass: the user's code is correct for a different request, which the engine runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, permutations
from typing import NamedTuple

import numpy as np

from ..common.messages import LocalizedMessage, create_message
from ..common.shapes import Array
from ..execution.prepared_step import PreparedStep
from ..execution.trace import Trace
from ..graph.plan import Node
from ..layers.recurrent.gru import Gru
from ..layers.recurrent.unrolled import UnrolledRnn, get_unrolled_rnns
from ..layers.spatial.convolution import Convolution
from ..request.editor import RequestEditor, get_field_value
from ..rules.expressions import Tensor
from .array_transforms import rotate_kernels
from .budget import CostBudget, estimate_run_cost
from .hypotheses import ArrayGetter, Hypothesis


class ParameterSubstitution(NamedTuple):
    """The user's code reads `transform(source)` instead of a parameter. Each `transform` is its own inverse."""

    source: str
    transform: Callable[[Array], Array] = np.asarray


type SubstitutionCase = tuple[str, LocalizedMessage, dict[str, ParameterSubstitution]]
"""The cause's kind, the advice, and the substitutions by parameter name."""


def create_rerun_hypotheses(trace: Trace, budget: CostBudget) -> Iterator[Hypothesis]:
    """Yield reruns of `trace`, charged to `budget`, with another GRU form, softmax, weight layout or gate order."""
    gru_nodes = [node for node in trace.plan.nodes.values() if isinstance(node.layer, Gru)]
    for nodes in _list_scopes(gru_nodes):
        advice = create_message(
            "In “{scope}”: the reset gate is applied on the other side of W_hg. “before” is W_hg·(r ⊙ h), as in most "
            "textbooks; “after” is r ⊙ (W_hg·h + b_hg), as in PyTorch. Change your code, or the layer's reset.",
            scope=_join_names(nodes),
        )
        for keep_bias in (False, True):
            yield Hypothesis("other_gru_form", advice, partial(_run_with_other_reset, trace, nodes, keep_bias, budget))
    if trace.plan.output.activation == "softmax":
        advice = create_message(
            "Softmax is applied twice. If your loss applies it, as CrossEntropyLoss does, pass it the logits z."
        )
        for reports_second_softmax in (False, True):
            yield Hypothesis(
                "softmax_twice", advice, partial(_run_with_second_softmax, trace, reports_second_softmax, budget)
            )
    for kind, advice, substitutions in chain(_list_layout_substitutions(trace), _list_gate_substitutions(trace)):
        rerun = cache(partial(_run_with_substitutions, trace, substitutions, budget))
        # The user's code may save gradients in its own parameter layout, or convert them to the engine's.
        for is_saved_in_user_layout in (True, False):
            yield Hypothesis(
                kind, advice, partial(_create_saved_array_getter, rerun, substitutions, is_saved_in_user_layout)
            )


def create_rerun_editor(trace: Trace, budget: CostBudget) -> RequestEditor:
    """Charge `budget` for one run, and return an editor of the request of `trace` with every parameter given."""
    budget.add_cost(estimate_run_cost(trace.plan))
    editor = RequestEditor(trace.prepared_step.request)
    editor.data["params"] = {name: trace[f"{name}.value"] for name in trace.plan.parameters}
    return editor


def run_edited_request(trace: Trace, editor: RequestEditor) -> Trace:
    """Run the request of `editor` in the context of `trace`."""
    return Trace(PreparedStep(editor.build_request(), context=trace.context))


def _list_scopes[Part](parts: Sequence[Part]) -> list[Sequence[Part]]:
    """Return subsets of `parts`: all, all but the last, and each alone."""
    prefixes = [parts[:count] for count in (len(parts), len(parts) - 1) if count > 1]
    return [*prefixes, *([part] for part in parts)]


def _join_names(parts: Sequence[Node | UnrolledRnn | Tensor]) -> str:
    return ", ".join(part.name for part in parts)


def _run_with_substitutions(
    trace: Trace, substitutions: Mapping[str, ParameterSubstitution], budget: CostBudget
) -> Trace:
    editor = create_rerun_editor(trace, budget)
    params = editor.data["params"]
    params |= {name: transform(params[source]) for name, (source, transform) in substitutions.items()}
    return run_edited_request(trace, editor)


def _create_saved_array_getter(
    run: Callable[[], Trace], substitutions: Mapping[str, ParameterSubstitution], is_saved_in_user_layout: bool
) -> ArrayGetter:
    rerun = run()
    readers = {source: ParameterSubstitution(name, transform) for name, (source, transform) in substitutions.items()}

    def get_array(address: str) -> Array:
        name, _, kind = address.rpartition(".")
        if name in readers and (is_saved_in_user_layout or kind == "value"):
            reader, transform = readers[name]
            return transform(rerun[f"{reader}.{kind}"])
        return rerun[address]

    return get_array


def _list_layout_substitutions(trace: Trace) -> Iterator[SubstitutionCase]:
    weights = [tensor for tensor in trace.plan.parameters.values() if tensor.shape.axes == ("out", "in")]
    # A nonsquare matrix used as x·W raises a shape error, so the user has already corrected that.
    square_weights = [tensor for tensor in weights if tensor.shape.sizes[0] == tensor.shape.sizes[1] > 1]
    layers = list(dict.fromkeys(tensor.layer for tensor in square_weights))
    scopes = [tuple(tensor for tensor in square_weights if tensor.layer in scope) for scope in _list_scopes(layers)]
    scopes += [tuple(tensor for tensor in square_weights if tensor.family == family) for family in ("W_x", "W_h")]
    for tensors in filter(None, dict.fromkeys(scopes)):
        advice = create_message(
            "Your code uses {scope} as x·W, with weights of shape (in, out). The expected shape is (out, in): use x @ "
            "W.T.",
            scope=_join_names(tensors),
        )
        substitutions = {tensor.name: ParameterSubstitution(tensor.name, np.transpose) for tensor in tensors}
        yield "weights_as_x_w", advice, substitutions
    for nodes in _list_scopes([node for node in trace.plan.nodes.values() if isinstance(node.layer, Convolution)]):
        advice = create_message(
            "In “{scope}”: the forward pass rotates the kernel by 180°. A convolution layer computes a "
            "cross-correlation: use correlate.",
            scope=_join_names(nodes),
        )
        substitutions = {node["W"].name: ParameterSubstitution(node["W"].name, rotate_kernels) for node in nodes}
        yield "kernel_flipped", advice, substitutions


def _list_gate_substitutions(trace: Trace) -> Iterator[SubstitutionCase]:
    for gates in dict.fromkeys(tuple(unrolled.layer.gates) for unrolled in _list_unrolled_rnns(trace)):
        nodes = [node for node in trace.plan.nodes.values() if get_unrolled_rnns(node)]
        for scope in _list_scopes([node for node in nodes if tuple(get_unrolled_rnns(node)[0].layer.gates) == gates]):
            unrolled_rnns = [unrolled for node in scope for unrolled in get_unrolled_rnns(node)]
            for order in list(permutations(gates))[1:]:
                moved = {gate: source for gate, source in zip(gates, order, strict=True) if gate != source}
                advice = create_message(
                    "In “{scope}”: the gates are in a different order, so {gates} use the weights of {sources}. Slice "
                    "the stacked gates in the order in which you stacked their weights.",
                    scope=_join_names(scope),
                    gates=", ".join(moved),
                    sources=", ".join(moved.values()),
                )
                yield "gate_order", advice, _substitute_gate_weights(unrolled_rnns, moved, np.asarray)
            if "u" in gates:
                advice = create_message(
                    "In “{scope}”: u and 1 − u are swapped. The update gate must multiply the previous state: hₜ = u ⊙"
                    " hₜ₋₁ + (1 − u) ⊙ g.",
                    scope=_join_names(scope),
                )
                # 1 − σ(z) is σ(−z).
                yield "other_gru_form", advice, _substitute_gate_weights(unrolled_rnns, {"u": "u"}, np.negative)


def _list_unrolled_rnns(trace: Trace) -> list[UnrolledRnn]:
    return [unrolled for node in trace.plan.nodes.values() for unrolled in get_unrolled_rnns(node)]


def _substitute_gate_weights(
    unrolled_rnns: list[UnrolledRnn], sources: Mapping[str, str], transform: Callable[[Array], Array]
) -> dict[str, ParameterSubstitution]:
    return {
        unrolled[family + gate].name: ParameterSubstitution(unrolled[family + source].name, transform)
        for unrolled in unrolled_rnns
        for family in ("W_x", "W_h", "b_")[: 3 if unrolled.layer.bias else 2]
        for gate, source in sources.items()
    }


def _run_with_other_reset(trace: Trace, nodes: Sequence[Node], keep_bias: bool, budget: CostBudget) -> ArrayGetter:
    editor = create_rerun_editor(trace, budget)
    params, aliases = editor.data["params"], {}
    for node in nodes:
        layer = editor.get_layer(node)
        layer["reset"] = "after" if get_field_value(layer, "reset") == "before" else "before"
        for unrolled in get_unrolled_rnns(node):
            if (b_hg := f"{unrolled.name}.b_hg") in params:
                # With reset="before" the candidate has one bias: b_hg is added to it, or omitted.
                params[unrolled["b_g"].name] = params[unrolled["b_g"].name] + params.pop(b_hg) * keep_bias
                aliases[f"{b_hg}.grad"] = unrolled["b_g"].grad.address
    editor.update_object("optimizer", state=None, frozen=[])
    rerun = run_edited_request(trace, editor)

    def get_array(address: str) -> Array:
        address = aliases.get(address, address)
        is_recomputed = address in rerun and trace.array_refs[address] not in trace.stages[0].array_refs
        return rerun[address] if is_recomputed else trace[address]

    return get_array


def _run_with_second_softmax(trace: Trace, reports_second_softmax: bool, budget: CostBudget) -> ArrayGetter:
    """If `reports_second_softmax`, the submitted output is that of the second softmax."""
    editor = create_rerun_editor(trace, budget)
    editor.layers.append({"type": "activation", "activation": "softmax"})
    rerun = run_edited_request(trace, editor)
    output = trace.plan.output
    aliases = {output.value.address: rerun.plan.output.value.address} if reports_second_softmax else {}
    return lambda address: rerun[aliases.get(address, address)]
