"""A request editor that describes each repair in a note."""

from ..common.context import ExecutionContext
from ..common.messages import LocalizedMessage, create_message
from ..common.shapes import Shape
from ..request.editor import JsonObject, RequestEditor, get_field_value
from ..request.schema import Step


class RepairEditor(RequestEditor):
    """The state of one repair attempt on `request`."""

    def __init__(self, request: Step, context: ExecutionContext) -> None:
        super().__init__(request)
        self.context = context
        self.notes: list[LocalizedMessage] = []
        self.decoder_shape: Shape | None = None

    def set_field(self, layer: JsonObject, field: str, value: object) -> None:
        """Set `field` of `layer` to `value`, unless it already has that value."""
        if get_field_value(layer, field) != value:
            layer[field] = value
            note = create_message("Set {field} of {layer} to {value}.")
            self.notes.append(note.with_values(field=field, layer=describe_layer(layer), value=value))

    def insert_layer(self, layers: list[JsonObject], index: int, layer: JsonObject) -> None:
        """Insert `layer` into the nonempty list `layers` at `index`."""
        if index < len(layers):
            note = create_message("Inserted {kind} before {layer}.", layer=describe_layer(layers[index]))
        else:
            note = create_message("Inserted {kind} after {layer}.", layer=describe_layer(layers[-1]))
        self.notes.append(note.with_values(kind=layer["type"]))
        layers.insert(index, layer)

    def convert_layer(self, layers: list[JsonObject], index: int, layer: JsonObject) -> None:
        """Replace `layers[index]` with `layer`, which has another type."""
        note = create_message("Converted {layer} to {kind}.", layer=describe_layer(layers[index]), kind=layer["type"])
        self.notes.append(note)
        layers[index] = layer

    def move_layer(self, layers: list[JsonObject], index: int, earlier_index: int) -> None:
        """Move `layers[index]` before `layers[earlier_index]`."""
        layers.insert(earlier_index, layers.pop(index))
        moved, following = map(describe_layer, layers[earlier_index : earlier_index + 2])
        self.notes.append(create_message("Moved {layer} before {other}.", layer=moved, other=following))


def describe_layer(layer: JsonObject) -> LocalizedMessage:
    """Return the name of `layer` for a note, or its type if it has no name."""
    if layer.get("name"):
        return create_message("“{name}”", name=layer["name"])
    return create_message("the {kind} layer", kind=layer["type"])
