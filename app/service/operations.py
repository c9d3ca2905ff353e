"""The table of operations, by which a transport dispatches a request."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from ...engine import ExecutionContext, RefusalError
from ...engine.request.validation import parse_model
from . import check, explain, export, flow, metadata, order, read, repair, step, train, visualizations, weights
from .cost import estimate_search_seconds, estimate_step_seconds, estimate_unchecked_step_seconds


@dataclass(frozen=True)
class Operation:
    """A service function, with what a transport needs in order to call it."""

    function: Callable[[Any, ExecutionContext], Any]
    estimate_seconds: Callable[[Any, ExecutionContext], float] | None = estimate_step_seconds
    """Estimates the CPU time of `function` from the same arguments. None if it returns constant data."""
    body_field: str | None = None
    """If set, a transport's body is this one field of the request, and its options are the other fields."""
    allows_non_finite: bool = False
    """Whether a JSON body may contain the literals NaN and Infinity."""

    @property
    def request_model(self) -> type[BaseModel]:
        """The type of the function's first argument."""
        model: type[BaseModel] = self.function.__annotations__["request"]
        return model

    @property
    def response_type(self) -> Any:
        """The function's return type."""
        return self.function.__annotations__["return"]

    @property
    def body_type(self) -> Any:
        """The type of a transport's body."""
        return self.request_model.model_fields[self.body_field].annotation if self.body_field else self.request_model

    @property
    def has_binary_body(self) -> bool:
        """Whether the body is bytes, not JSON."""
        return self.body_type is bytes

    def parse_request(self, body: object, options: Mapping[str, object] | None = None) -> BaseModel:
        """Validate `body` (decoded JSON, or bytes) and `options`. A RefusalError's path is relative to `body`."""
        if self.body_field is None:
            return parse_model(self.request_model, body)
        try:
            return parse_model(self.request_model, {**(options or {}), self.body_field: body})
        except RefusalError as error:
            error.path = error.path[1:] if error.path[:1] == (self.body_field,) else error.path
            raise


OPERATIONS: Mapping[str, Operation] = {
    "step": Operation(step.run_step, step.estimate_run_seconds, body_field="step"),
    "explain": Operation(explain.get_explanation),
    "order": Operation(order.list_stages, order.estimate_order_seconds),
    "solution": Operation(order.create_solution, order.estimate_solution_seconds),
    "check": Operation(check.check_arrays, estimate_search_seconds, allows_non_finite=True),
    "check/prepare": Operation(check.prepare_check, allows_non_finite=True),
    "flow": Operation(flow.get_gradient_flow, flow.estimate_flow_seconds),
    "jacobian": Operation(flow.get_jacobians, flow.estimate_jacobian_seconds),
    "sizes": Operation(flow.get_gradient_norms),
    "remedies": Operation(step.list_remedies, estimate_search_seconds),
    "cells": Operation(flow.get_cell_variants),
    "pictures/shares": Operation(visualizations.get_gradient_contributions),
    "pictures/sliding": Operation(visualizations.get_sliding_window),
    "pictures/upsampling": Operation(visualizations.get_pooling_backward),
    "pictures/size": Operation(visualizations.get_output_size),
    "pictures/ngrams": Operation(visualizations.get_top_ngrams),
    "pictures/field": Operation(visualizations.get_receptive_field),
    "fit": Operation(repair.repair_step, estimate_unchecked_step_seconds),
    "train": Operation(train.start_training),
    "read": Operation(read.read_arrays, read.estimate_read_seconds, body_field="content"),
    "export/npz": Operation(export.export_npz),
    "export/csv": Operation(export.export_csv),
    "export/pytorch": Operation(export.export_pytorch),
    "match": Operation(weights.match_weights, weights.estimate_match_seconds),
    "infer": Operation(weights.infer_network, weights.estimate_infer_seconds),
    "examples": Operation(metadata.get_lessons, None),
    "limits": Operation(metadata.get_limits, None),
    "schema": Operation(metadata.get_schema, None),
    "catalogue": Operation(metadata.get_catalog, None),
}
"""By name, which is also the HTTP path under `/api/`."""
