"""The methods of an input or a target that the pipeline calls, and the contexts that it passes to them.

They are called in this order: `fields`, `check`, `check_before_fitting`, `tuples_to_fit`, `select`, `build`. A method
gets the feature's `name` in the spec, because an object of options does not know the key that it stands under.
"""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self, TypeVar

import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.encode.encodings.base import UnpinnableError
from eventbatch.encode.fields import Field, sources_of
from eventbatch.encode.fit_data import FitData
from eventbatch.encode.state import FittedState
from eventbatch.encode.transform import Encoders
from eventbatch.errors import choices
from eventbatch.features.base import FeatureStore
from eventbatch.features.histories.selection import Selection
from eventbatch.features.histories.timeline import TableEvents, Timeline, merge_tables
from eventbatch.features.memory_costs import Cost, Sizes, cost_of_fields
from eventbatch.join.database import Database
from eventbatch.join.lookup_tables import LookupName, LookupRequest
from eventbatch.join.table_options import Table
from eventbatch.options import Options, option_error
from eventbatch.reducer import Reducer

_Kind = TypeVar("_Kind", bound="Input")


@dataclass(frozen=True)
class CheckContext:
    """The rest of the spec, for the checks that need it."""

    tables: Mapping[str, Table]
    inputs: Mapping[str, "Input"]
    fields: Mapping[str, Sequence[Field]]
    has_cutoffs: bool

    def named_input(
        self, place: str, name: str, kind: type[_Kind], is_usable: Callable[[_Kind], object], what: str
    ) -> _Kind:
        """Return the input `name`, or raise an error at `place` unless it is a usable `kind`, as `what` describes."""
        usable = {}
        for input_name, options in self.inputs.items():
            if isinstance(options, kind) and is_usable(options):
                usable[input_name] = options
        if name not in usable:
            raise option_error(place, f"{name!r} is no input {what} {choices(name, usable)}")
        return usable[name]

    def check_tables(self, place: str, names: Iterable[str], *, timed: bool | None) -> None:
        """Check that each table exists and has an entity. Unless `timed` is None, it says whether each has a time."""
        for name in names:
            if name not in self.tables:
                raise option_error(f"{place}.{name}", f"there is no such table {choices(name, self.tables)}")
            table = self.tables[name]
            if table.entity_column is None or (timed is not None and table.has_events != timed):
                raise option_error(
                    f"{place}.{name}",
                    "`events` takes tables with a `time` and an `entity`, and `entity` those with one `key` column.",
                )

    def check_one_key(self, place: str, names: Iterable[str]) -> None:
        """Check that the tables of one history are matched with the same columns of the samples."""
        tables_by_key = {self.tables[name].sample_key: name for name in names}
        if len(tables_by_key) > 1:
            first, second, *_ = tables_by_key.values()
            raise option_error(
                place,
                f"{first!r} and {second!r} differ in `sample_key`, and a history has one owner. Give each an input.",
            )

    def check_single_values(self, fields: Iterable[Field], consequence: str, *, by_event: bool = True) -> None:
        """Raise an error for a field that gives several ids for a value or, with `by_event`, several for an event.

        A column of lists does that too, but only the data shows it, so it is caught later.
        """
        for source in sources_of(fields):
            if source.encoding.gives_pieces:
                message = f"`{source.encoding.kind}` gives several ids for a value, {consequence}"
                raise option_error(source.place, message)
            table = self.tables.get(source.table or "")
            is_grouped = table is not None and table.group is not None
            if by_event and is_grouped and source.column is not None and not source.encoding.first_in_group:
                raise option_error(source.place, f"`group` gives an event several of these values, {consequence}")


@dataclass(frozen=True)
class BuildContext:
    """What inputs and targets are built from. Mappings are by their names."""

    tables: Mapping[str, Table]
    inputs: Mapping[str, "Input"]
    fields: Mapping[str, Sequence[Field]]
    encoders: Encoders
    reducer: Reducer
    selections: dict[str, Selection] = dataclasses.field(default_factory=dict)
    timelines: dict[tuple[str, ...], Timeline] = dataclasses.field(default_factory=dict)
    """By their tables, so that inputs of the same tables share one sort."""

    @property
    def database(self) -> Database:
        return self.encoders.database

    def timeline(self, tables: tuple[str, ...]) -> Timeline:
        """Merge all events of these tables."""
        if tables not in self.timelines:
            events = [TableEvents.of(table, self.database) for table in tables]
            self.timelines[tables] = self.merged(events)
        return self.timelines[tables]

    def merged(self, tables: Sequence[TableEvents], *, by_table: bool = False) -> Timeline:
        """Merge rows into a timeline whose owners are their tables' entities."""
        entity_count = self.database.entity_count_of(tables[0].table)
        return merge_tables(tables, entity_count, self.database.backend, by_table=by_table)


class Component(Options):
    """An input or a target."""

    kind: str
    """This names the kind of input or target."""

    @abstractmethod
    def fields(self, name: str) -> list[Field]:
        """List the fields of the component called `name`, with named encoders and id spaces not yet looked up."""

    def check(self, name: str, context: CheckContext) -> None:
        """Raise an error for options that make no sense beside the rest of the spec."""

    def check_before_fitting(self, name: str, context: BuildContext, fit_rows: Array) -> None:
        """Raise an error if the data shows a mistake in the spec. With a reused state, `fit_rows` is empty."""

    def tuples_to_fit(self, name: str, context: BuildContext, fit_rows: Array) -> Sequence[FitData]:
        """Return the data of its encoders that go by other fields' ids, as tuples do, if the state lacks them."""
        return []

    def memory_cost(self, fields: Sequence[Field], inputs: Mapping[str, "Input"], sizes: Sizes) -> Cost:
        """Return the memory that preparing a partition takes, beyond some bytes for each row, field and sample."""
        return cost_of_fields(fields, sizes)

    def pinned(self, name: str, fields: Sequence[Field], state: FittedState) -> Self:
        """Return these options with any fitted tuples written in. Other encoders are pinned by their encodings."""
        if any(not field.field_sources and field.use != "field_ids" for field in fields):
            raise UnpinnableError
        return self

    def _forbid(self, keys: Iterable[str], reason: str) -> None:
        """Raise an error if any of these options differs from its default."""
        for key in keys:
            default = type(self).model_fields[key].get_default(call_default_factory=True)
            if getattr(self, key) != default:
                raise option_error(key, reason)


class Input(Component):
    extras: tuple[str, ...] = ()
    """These further tensors are added, such as `source_rows`, which has each row's number in its table.

    The manual's page on inputs lists those of each kind.
    """
    id_dtype: Literal["int64", "int32"] = "int64"
    """The input's ids have this dtype. Labels stay int64, as torch's losses require."""
    id_space: str | None = None
    """The ids are numbered in this one of the spec's `id_spaces`, which other inputs and targets may share."""

    possible_extras: ClassVar[tuple[str, ...]] = ("source_rows",)

    @pydantic.model_validator(mode="after")
    def _check_extras(self) -> Self:
        for extra in self.extras:
            if extra not in self.possible_extras:
                raise option_error(
                    "extras", f"`{self.kind}` has no extra {extra!r} {choices(extra, self.possible_extras)}"
                )
        return self

    @property
    def leader(self) -> str | None:
        """The input whose events it takes in place of choosing its own."""
        return None

    @property
    def has_history(self) -> bool:
        return False

    @property
    def event_tables(self) -> list[str]:
        return []

    def for_inference(self) -> Self:
        """Return the options that give this input as inference has it, with nothing random."""
        return self

    def lookup_tables(self, tables: Mapping[str, Table]) -> list[LookupRequest]:
        """List the tables that it reads whole."""
        return []

    def reachable_until(self, name: str, context: BuildContext, sample_rows: Array) -> dict[LookupName, Array]:
        """For each row of its lookup tables, return the latest `visible_until` of the samples that can reach it.

        A row that none of `sample_rows` can reach gets NEVER, and fitting does not see it.
        """
        return {}

    def select(self, name: str, context: BuildContext) -> Selection | None:
        """Choose each sample's events, if the input has any."""
        return None

    @abstractmethod
    def build(self, name: str, context: BuildContext) -> FeatureStore:
        """Store the fields as the batch kernels read them."""
