"""The spec's JSON Schema. It adds to pydantic's the short forms, such as `zscore` for `{kind: zscore}`."""

from contextlib import suppress
from typing import Any, get_args

import pydantic
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from eventbatch.docstrings import own_docstring
from eventbatch.encode.encodings import Calendar, Named, Raw
from eventbatch.encode.encodings.time_fields import CalendarPart
from eventbatch.options import Options, key_descriptions
from eventbatch.spec import Spec

_KEYS_THAT_IMPLY_A_KIND = {Named: "encoder", Raw: "time", Calendar: "part"}
_EXAMPLE_OF_TYPE = {"string": "name", "integer": 1}
_STANDARD_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def json_schema() -> dict[str, Any]:
    schema = Spec.model_json_schema(schema_generator=_WithShortForms)
    return {"$schema": GenerateJsonSchema.schema_dialect, **_with_standard_bounds(schema)}


class _WithShortForms(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """Describe each key of a class of options, and allow the class's short forms."""
        long_form = super().model_schema(schema)
        cls = schema["cls"]
        if not issubclass(cls, Options):
            return long_form

        long_form["description"] = own_docstring(cls)
        for key, description in key_descriptions(cls).items():
            long_form["properties"][key]["description"] = description

        if "kind" in cls.model_fields:
            long_form["anyOf"] = [{"required": ["kind"]}]
            if cls in _KEYS_THAT_IMPLY_A_KIND:
                long_form["anyOf"].append({"required": [_KEYS_THAT_IMPLY_A_KIND[cls]]})

        short_forms = _short_forms(cls)
        if not short_forms:
            return long_form
        return {"anyOf": [*short_forms, long_form]}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """Where a validator turns one value into a list, allow that value alone."""
        result = super().function_before_schema(schema)
        if result.get("type") == "array":
            validator: Any = schema["function"]["function"]
            if isinstance(validator("name"), list | tuple):
                return {"anyOf": [result["items"], result]}
        return result

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        """Allow numbers too, because YAML reads a name such as 2024 as one."""
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _short_forms(cls: type[Options]) -> list[JsonSchemaValue]:
    """List the plain values that may stand in place of a mapping of options."""
    if cls is Calendar:
        return [{"enum": list(get_args(CalendarPart))}]
    if "kind" in cls.model_fields:
        # The kind's name is enough if no option is required.
        if any(field.is_required() for field in cls.model_fields.values()):
            return []
        return [{"const": cls.model_fields["kind"].default}]

    forms = []
    for json_type, example in _EXAMPLE_OF_TYPE.items():
        with suppress(pydantic.ValidationError):
            cls.model_validate(example)
            forms.append({"type": json_type})
    return forms


def _with_standard_bounds(node: Any) -> Any:
    """Rename `ge` and its like. pydantic keeps those names where a bound follows a validator."""
    if isinstance(node, list):
        return [_with_standard_bounds(child) for child in node]
    if not isinstance(node, dict):
        return node
    new_names = _STANDARD_BOUNDS if node.get("type") in ("integer", "number") else {}
    return {new_names.get(key, key): _with_standard_bounds(child) for key, child in node.items()}
