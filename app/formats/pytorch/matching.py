"""Loads named arrays into a network's parameters. What the file does not determine is the caller's choice."""

import re
from collections.abc import Mapping

from ....engine.common.context import DEFAULT_CONTEXT, ExecutionContext
from ....engine.common.errors import ErrorCode, RefusalError
from ....engine.common.grouping import group_by
from ....engine.common.messages import LocalizedMessage, create_message
from ....engine.common.shapes import Array
from ....engine.execution.prepared_step import PreparedStep
from ....engine.graph.plan import Plan
from ....engine.nn.optimizers import parse_parameter_arrays
from ....engine.request.editor import RequestEditor
from ....engine.request.schema import Step
from ....engine.rules.expressions import Tensor
from .assignment import (
    Ambiguity,
    Evidence,
    apply_assignments,
    pair_modules,
    pair_standalone_arrays,
    squeeze_shape,
)
from .conversion import ConvertedParameter, convert_module, update_layer
from .flatten_order import find_permutations
from .match_schema import Match, MatchOptions, MatchResult, NamedShape, RequiredChoice
from .modules import Module, parse_state_dict
from .slots import Slot, iterate_slots


def match_arrays(
    request: Step, arrays: Mapping[str, Array], options: MatchOptions, context: ExecutionContext = DEFAULT_CONTEXT
) -> MatchResult:
    """Load `arrays` into the network of `request`. A missing choice is an error, unless `options.preview`."""
    result = _Matcher(request, arrays, options, context).run()
    if result.required and not options.preview:
        raise RefusalError(result.required[0].message, (result.required[0].field,), ErrorCode.AMBIGUOUS_INPUT)
    return result


class _Matcher:
    def __init__(
        self, request: Step, arrays: Mapping[str, Array], options: MatchOptions, context: ExecutionContext
    ) -> None:
        self.request, self.arrays, self.options, self.context = request, arrays, options, context
        self.plan = PreparedStep(request, context=context).plan
        self.slots = list(iterate_slots(self.plan))
        self.editor = RequestEditor(request)
        self.loaded: dict[str, tuple[ConvertedParameter, Evidence]] = {}
        self.modules: dict[Slot, Module] = {}
        self.ambiguous: list[Ambiguity] = []
        self.required: list[RequiredChoice] = []
        self.changes: list[LocalizedMessage] = []
        self.notes: list[LocalizedMessage] = []

    def run(self) -> MatchResult:
        foreign_arrays = self._load_parameter_names()
        state_dict = parse_state_dict(foreign_arrays)
        slots = [slot for slot in self.slots if all(item.name not in self.loaded for item in slot.parameters)]
        for target in self.options.assignments.keys() - self.plan.parameters.keys() - {slot.name for slot in slots}:
            message = create_message(
                "assignments names {target}, which is not a layer or parameter to load.", target=target
            )
            raise RefusalError(message, ("assignments", target), ErrorCode.UNKNOWN_NAME)
        self._load_modules(slots, state_dict.modules, state_dict.unsupported_keys)
        self._permute_flattened_units()
        self._load_standalone_arrays(state_dict.standalone_keys)

        # The edits to `layers` can add and remove biases.
        parameters = (self._plan_edited_layers() if self.changes else self.plan).parameters
        loaded = {name: self.loaded[name] for name in parameters if name in self.loaded}
        removed = self.plan.parameters.keys() - parameters.keys()
        retained = {
            name: data for name, data in self.request.params.items() if name not in loaded and name not in removed
        }
        params = parse_parameter_arrays(retained, parameters, ("step", "params"))
        params |= {name: converted.value for name, (converted, _) in loaded.items()}
        unfilled = [NamedShape(name, tensor.shape.sizes) for name, tensor in parameters.items() if name not in loaded]
        used_keys = {key for converted, _ in loaded.values() for key in converted.sources}
        used_keys.update(key for module in self.modules.values() for key in module.keys.values())

        self._check_ambiguities()
        self._check_statistics()
        self._check_unsupported(state_dict.unsupported_keys, unfilled)
        self._add_recurrent_notes(slots, state_dict.modules)
        return MatchResult(
            [Match(name, item.value.shape, item.sources, by, item.description) for name, (item, by) in loaded.items()],
            self.ambiguous,
            self.required,
            unfilled,
            [NamedShape(key, array.shape) for key, array in self.arrays.items() if key not in used_keys],
            self.changes,
            self.notes,
            self.editor.layers,
            None if self.required else params,
        )

    def _plan_edited_layers(self) -> Plan:
        layers = self.editor.build_request().layers
        return Plan(layers, self.plan.input.shape, self.plan.decoder_shape, limits=self.context.limits)

    def _is_transposed(self, parameter: Tensor) -> bool:
        return self.options.transposed and parameter.shape.axes == ("out", "in")

    def _convert_array(self, key: str, parameter: Tensor) -> ConvertedParameter | None:
        """Return the array in the shape of `parameter`, or None if they differ in more than axes of size 1."""
        array, sizes, description = self.arrays[key], parameter.shape.sizes, None
        if self._is_transposed(parameter):
            array, description = array.T, create_message("transposed")
        if squeeze_shape(array.shape) != squeeze_shape(sizes):
            return None
        return ConvertedParameter(
            array.reshape(sizes), [key], description or (None if array.shape == sizes else create_message("reshaped"))
        )

    def _load_parameter_names(self) -> dict[str, Array]:
        """Load the arrays that have a parameter's name, and return those that are not named after any tensor."""
        foreign_arrays = {}
        for key, array in self.arrays.items():
            if parameter := self.plan.parameters.get(key.removesuffix(".value")):
                if converted := self._convert_array(key, parameter):
                    self.loaded[parameter.name] = (converted, "name")
                elif parameter.shape.axes == ("out", "in") and parameter.shape.sizes in (array.shape, array.T.shape):
                    self.notes.append(
                        create_message("{name} matches only if transposed: z = W·x here, not x·W.", name=key)
                    )
            elif key not in self.plan.tensors and not self._is_trace_address(key):
                foreign_arrays[key] = array
        return foreign_arrays

    def _is_trace_address(self, key: str) -> bool:
        tensor, _, field = key.rpartition(".")
        return tensor in self.plan.tensors and field not in ("weight", "bias")  # `attention1.q.weight` is PyTorch's

    def _load_modules(self, slots: list[Slot], modules: list[Module], unsupported_keys: list[str]) -> None:
        pairs, self.ambiguous = pair_modules(slots, modules, {self.arrays[key].shape for key in unsupported_keys})
        assignments = {name: key for name, key in self.options.assignments.items() if name not in self.plan.parameters}
        pairs = apply_assignments(pairs, assignments)
        modules_by_name = {module.name: module for module in modules}
        for slot in slots:
            self.context.check_cancellation()
            if slot.name not in pairs:
                continue
            source, evidence = pairs[slot.name]
            module = modules_by_name.get(source)
            if not module or module.signature not in slot.get_signatures():
                raise _create_assignment_error(slot.name, source)
            self.modules[slot] = module
            self.loaded |= {name: (item, evidence) for name, item in convert_module(slot, module, self.arrays)}
        for node, layer_slots in group_by(self.slots, lambda slot: slot.node).items():
            if any(slot in self.modules for slot in layer_slots):
                self.changes.extend(update_layer(self.editor.get_layer(node), layer_slots, self.modules))

    def _permute_flattened_units(self) -> None:
        if not self.modules or self.options.flatten_order == "time_first":
            return
        names = {parameter.name for slot in self.modules for parameter in slot.parameters}
        names.update(f"{slot.node.name}.b" for slot in self.modules)
        permutations = {name: axes for name, axes in find_permutations(self.plan).items() if name in names}
        # torch.nn has no module that transposes, so an nn.Sequential flattens (channel, time).
        is_sequential = all(re.fullmatch(r"[0-9.]+", module.path) for module in self.modules.values())
        if permutations and not (is_sequential or self.options.flatten_order):
            message = create_message(
                "{name} reads a flattened sequence, and the file doesn't record the order of its axes. "
                "Set flatten_order to “channels_first” (as nn.Conv1d returns it) or “time_first” (transposed first).",
                name=next(iter(permutations)),
            )
            self.required.append(RequiredChoice("flatten_order", message))
            return
        for name, axes in permutations.items():
            (value, sources, _), evidence = self.loaded[name]
            for axis, order in axes.items():
                value = value.take(order, axis)
            self.loaded[name] = (
                ConvertedParameter(value, sources, create_message("reordered to (time, unit)")),
                evidence,
            )

    def _load_standalone_arrays(self, keys: list[str]) -> None:
        """Load `keys` into the parameters for which the file has no module."""
        targets = {target for ambiguity in self.ambiguous for target in ambiguity.targets}.union(
            self.options.assignments
        )
        reserved_names = {item.name for slot in self.slots if slot.name in targets for item in slot.parameters}
        parameters = self.plan.parameters
        free = [item for name, item in parameters.items() if name not in self.loaded and name not in reserved_names]
        shapes = {key: self.arrays[key].shape for key in keys}
        pairs, ambiguities = pair_standalone_arrays(free, shapes, self._is_transposed)
        self.ambiguous += ambiguities
        assignments = {name: key for name, key in self.options.assignments.items() if name in parameters}
        for name in assignments:
            self.loaded.pop(name, None)
        for name, (key, evidence) in apply_assignments(pairs, assignments).items():
            if not (converted := key in self.arrays and self._convert_array(key, parameters[name])):
                raise _create_assignment_error(name, key)
            self.loaded[name] = (converted, evidence)

    def _check_ambiguities(self) -> None:
        assignments = self.options.assignments
        assigned_sources = set(assignments.values())
        for ambiguity in self.ambiguous:
            targets = [target for target in ambiguity.targets if target not in assignments]
            sources = [source for source in ambiguity.sources if source not in assigned_sources]
            if targets and sources:
                message = create_message(
                    "The file doesn't determine what to load into {targets}. Candidates: {sources}. "
                    "Select each in assignments, or name the layers after the modules.",
                    targets=", ".join(targets),
                    sources=", ".join(sources),
                )
                self.required.insert(0, RequiredChoice("assignments", message))
                return

    def _check_statistics(self) -> None:
        names = [module.name for module in self.modules.values() if module.signature.has_statistics]
        if names and not self.options.training_mode:
            message = create_message(
                "The running statistics of {modules} would be ignored: batch_norm uses the batch's own, as in "
                "model.train(), so outputs differ from model.eval(). Set training_mode to true to accept that.",
                modules=", ".join(names),
            )
            self.required.append(RequiredChoice("training_mode", message))

    def _check_unsupported(self, keys: list[str], unfilled: list[NamedShape]) -> None:
        if not keys:
            return
        cause = create_message(
            "{key} belongs to a module that can't be loaded. If it is reparametrized (weight_norm, spectral_norm, "
            "prune), remove that before saving, as torch.nn.utils.parametrize.remove_parametrizations does.",
            key=keys[0],
        )
        self.notes.append(cause)
        if unfilled and self.loaded and not self.options.skip_unsupported:
            message = create_message(
                "{cause} To load only the other modules, set skip_unsupported to true.", cause=cause
            )
            self.required.append(RequiredChoice("skip_unsupported", message))

    def _add_recurrent_notes(self, slots: list[Slot], modules: list[Module]) -> None:
        if any(slot.node.layer.type == "rnn" for slot in self.modules):
            self.notes.append(create_message("A state_dict does not record tanh or ReLU. Check the RNN's activation."))
        if modules and not all(slot.get_signatures() for slot in slots):
            self.notes.append(
                create_message("The GRU of an encoder_decoder resets before the matrix, so it can't load nn.GRU.")
            )


def _create_assignment_error(target: str, source: str) -> RefusalError:
    message = create_message(
        "assignments maps {target} to {source}, but the file has no module or array of that name that fits it.",
        target=target,
        source=source,
    )
    return RefusalError(message, ("assignments", target), ErrorCode.INVALID_VALUE)
