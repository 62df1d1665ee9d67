"""Which static rows fitting may see."""

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.event_ranges import ALWAYS, NEVER
from eventbatch.join.database import Database
from eventbatch.spec.resolved import ResolvedSpec
from eventbatch.spec.static_checks import static_sources


def static_rows_to_fit(spec: ResolvedSpec, database: Database, fit_rows: Array) -> dict[str, Array]:
    """For the place of each field of static rows, give ALWAYS to those of the fit samples' entities, and else NEVER."""
    xp = database.backend.xp
    by_place = {}
    for source in static_sources(spec):
        # Element 0 serves the rows whose entity is -1.
        by_entity = xp.full(database.entity_count + 1, NEVER, np.int64)
        by_entity[database.samples.entities[database.latest_of_each_entity(fit_rows)] + 1] = ALWAYS
        entities = database.tables[source.table].static_entities
        assert entities is not None
        by_place[source.place] = by_entity[entities + 1]
    return by_place
