"""Removes the fields of a request that refer to the network or data as they were before an edit."""

from contextlib import suppress

from ..common.errors import ErrorCode, FieldPath, RefusalError
from ..common.messages import create_message
from ..execution.prepared_step import PreparedStep
from ..graph.plan import Plan
from ..nn.optimizers import match_names, parse_parameter_arrays
from ..request.editor import JsonObject, get_at_path
from .editor import RepairEditor

_OPTIONAL_PATH_BY_CODE: dict[ErrorCode, FieldPath] = {
    ErrorCode.INVALID_OPTIMIZER_STATE: ("optimizer", "state"),
    ErrorCode.INVALID_LOSS_STEP: ("loss", "only_step"),
    ErrorCode.CLASS_COUNT_MISMATCH: ("labels", "classes"),
}


def remove_stale_fields(editor: RepairEditor, plan: Plan) -> None:
    """Remove the parameters, frozen patterns, optimizer state, labels and `only_step` that do not fit `plan`."""
    request = editor.data
    optimizer = request.get("optimizer", {})
    if stale := _find_invalid_parameters(request.get("params", {}), plan):
        _set_or_delete(
            request, "params", {name: value for name, value in request["params"].items() if name not in stale}
        )
        editor.notes.append(
            create_message(
                "Removed the given values of {names}: they are no longer compatible.", names=", ".join(stale)
            )
        )
    if stale := [pattern for pattern in optimizer.get("frozen", ()) if not match_names(pattern, plan.parameters)]:
        _set_or_delete(optimizer, "frozen", [pattern for pattern in optimizer["frozen"] if pattern not in stale])
        editor.notes.append(
            create_message("Removed {names} from frozen: no parameter matches.", names=", ".join(stale))
        )
    while path := _find_invalid_optional_field(editor):
        del get_at_path(request, path[:-1])[path[-1]]
        editor.notes.append(
            create_message("Removed {field}: it is no longer compatible.", field=".".join(map(str, path)))
        )


def _find_invalid_parameters(arrays: JsonObject, plan: Plan) -> list[str]:
    valid_names: set[str] = set()
    for name in arrays.keys() & plan.parameters.keys():
        with suppress(RefusalError):
            valid_names.update(parse_parameter_arrays({name: arrays[name]}, plan.parameters, ("params",)))
    return [name for name in arrays if name not in valid_names]


def _set_or_delete(parent: JsonObject, field: str, value: object) -> None:
    if value:
        parent[field] = value
    else:
        del parent[field]


def _find_invalid_optional_field(editor: RepairEditor) -> FieldPath | None:
    """Return the path of an optional field that makes the request invalid, or None if the request is valid."""
    try:
        PreparedStep(editor.build_request(), context=editor.context).updater.parse_state()
    except RefusalError as error:
        if error.code == ErrorCode.LABEL_COUNT_MISMATCH:
            return error.path
        if (path := _OPTIONAL_PATH_BY_CODE.get(error.code)) and get_at_path(editor.data, path) is not None:
            return path
        raise
    return None
