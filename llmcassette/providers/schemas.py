"""Checks a value against a JSON Schema that a request sent."""

import re
import textwrap
from typing import Any

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.paths import format_path
from llmcassette.base.text import printable

_LONGEST_CAUSE = 200

_sound_schemas: set[str] = set()  # checking a schema takes far longer than using it


def schema_faults(value: Any, schema: Any, whose: str) -> list[tuple[str, str]]:
    """Each place where `value` breaks `schema`, and how. `whose` names the schema, for the error if it is unusable."""
    # These are slow to import, and most tests check no schema.
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    dialect: Any = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        if (spelled := repr(schema)) not in _sound_schemas:
            dialect.check_schema(schema, format_checker=None)
            _sound_schemas.add(spelled)
        # With no registry of its own, jsonschema would download a remote $ref.
        errors = list(dialect(schema, registry=Registry()).iter_errors(value))
    except Unresolvable as error:
        raise CassetteConfigError(
            f"{whose} refers to {error.ref!r}, which it does not contain. Nothing is fetched: put that part in $defs."
        ) from None
    except (jsonschema.SchemaError, re.error) as error:
        cause = error.message if isinstance(error, jsonschema.SchemaError) else f"{error.pattern!r}: {error}"
        raise CassetteConfigError(
            f"{whose} cannot be checked: {printable(textwrap.shorten(cause, _LONGEST_CAUSE))}"
        ) from None
    causes = [jsonschema.exceptions.best_match([error]) for error in errors]
    return [(format_path(tuple(one.absolute_path)) or "the value", one.message) for one in causes]
