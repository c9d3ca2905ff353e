"""Extracts every English template with Babel, and merges the templates into each gettext catalog in app/locales.

Run `python -m scripts.translations`, then translate the empty `msgstr` entries.
"""

from collections.abc import Iterator
from pathlib import Path

from babel.messages import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po, write_po

from nablascope.engine import Step

ROOT = Path(__file__).parents[1]
SOURCE_PATTERNS = [("app/**.py", "python"), ("engine/**.py", "python"), ("static/**.js", "javascript")]
KEYWORD_ARGUMENTS = {"create_message": (1,), "create_plural_message": (1, 2), "t": (1,), "translatePlural": (1, 2)}
FIELDS_WITHOUT_CONTROL = ("name", "layers", "branches", "state", "only_step")


def extract_templates() -> Catalog:
    """Return a catalog of every template in the source and in the request's JSON Schema, without translations."""
    templates = Catalog(project="Nablascope")
    for filename, _, message, _, _ in extract_from_dir(
        ROOT,
        SOURCE_PATTERNS,
        {"static/**.js": {"jsx": False, "parse_template_string": True}},
        KEYWORD_ARGUMENTS,
        directory_filter=lambda path: Path(path).relative_to(ROOT).parts[0] in ("app", "engine", "static"),
    ):
        templates.add(message, locations=[(filename, 0)])
    for label in iterate_schema_labels():
        templates.add(label, auto_comments=["A label in the editor, from the request's JSON Schema."])
    return templates


def iterate_schema_labels() -> Iterator[str]:
    """Yield what the editor displays from the schema: kinds, field titles, enum values and task descriptions."""
    schema = Step.model_json_schema()
    yield schema["properties"]["seed"]["title"]
    for model in schema["$defs"].values():
        fields = model.get("properties", {})
        if "task" in fields:
            yield model["description"].split("\n")[0]
        elif "type" not in fields:
            continue
        for name, field in fields.items():
            if "const" in field:
                yield field["const"]
            elif name not in FIELDS_WITHOUT_CONTROL:
                yield from (field["title"], *field.get("enum", ()))


def update_catalog(path: Path, templates: Catalog) -> None:
    """Add the new `templates` to the .po file at `path`, and remove its unused entries."""
    with path.open("rb") as file:
        catalog = read_po(file)
    catalog.update(templates, no_fuzzy_matching=True, update_creation_date=False)
    with path.open("wb") as file:
        write_po(file, catalog, width=0, sort_by_file=True, ignore_obsolete=True, include_lineno=False)


if __name__ == "__main__":
    source_templates = extract_templates()
    for catalog_path in (ROOT / "app" / "locales").glob("*.po"):
        update_catalog(catalog_path, source_templates)
