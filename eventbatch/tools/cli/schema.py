"""`eventbatch schema`."""

import json

from eventbatch.tools.cli.output import say


def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from eventbatch.tools.schema import json_schema

    say(json.dumps(json_schema(), indent=2))
