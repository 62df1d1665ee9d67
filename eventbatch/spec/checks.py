"""Check that the parts of a spec agree with each other. No data is read.

Each class of options checks its own keys. The checks here, and in the other `*_checks.py` files, need several parts of
the spec at once. They run inside pydantic's validation, so they raise `option_error`.
"""

from collections.abc import Sequence

from eventbatch.encode.encodings import Calendar, Named
from eventbatch.errors import choices
from eventbatch.features.inputs.base import CheckContext
from eventbatch.features.inputs.events import event_inputs
from eventbatch.features.targets.base import TokenTarget
from eventbatch.features.targets.item import Item
from eventbatch.join.schema import Schema, place_of
from eventbatch.join.schema_checks import check_schema
from eventbatch.options import option_error
from eventbatch.read.durations import Interval, Ticks
from eventbatch.read.time_literals import Date, Tick
from eventbatch.spec.class_checks import check_classes
from eventbatch.spec.field_checks import check_field_sources, check_shared_encoders
from eventbatch.spec.label_checks import check_labels_are_hidden
from eventbatch.spec.resolved import ResolvedSpec
from eventbatch.spec.sample_checks import check_samples
from eventbatch.spec.tie_checks import check_ties
from eventbatch.spec.window_checks import (
    check_aggregate_places,
    check_aggregates,
    check_observed_until,
    check_second_keys,
)

PlacedValues = Sequence[tuple[str, object]]
"""Every value in a spec, each after its dotted place, such as `("inputs.history.max_events", 50)`."""


def check_spec(spec: ResolvedSpec, values: PlacedValues) -> None:
    """Raise the first error in a spec. The order matters, since each check relies on those before it."""
    check_classes(values)
    _check_names(spec)
    _check_id_spaces_exist(spec, values)
    check_schema(spec.schema)
    _check_one_clock(spec.schema)
    _check_values_suit_the_clock(values, counts_ticks=spec.counts_ticks)
    _check_fit_split(spec)

    # Listing the fields raises an error for a shared encoder that does not exist.
    context = CheckContext(spec.tables, spec.inputs, spec.fields, has_cutoffs=spec.has_cutoffs)
    check_aggregate_places(spec, values)
    check_aggregates(spec)
    check_observed_until(spec.tables)
    check_second_keys(spec)

    _check_inputs_and_targets(spec, context)
    _check_one_target_changes_each_input(spec)
    _check_one_input_has_a_stride(spec)

    check_field_sources(spec)
    check_samples(spec)
    check_ties(spec)
    check_shared_encoders(spec.all_fields)
    check_labels_are_hidden(spec)


def _check_names(spec: ResolvedSpec) -> None:
    for name in spec.targets:
        if name in spec.inputs:
            raise option_error(f"targets.{name}", "an input has this name too. Rename one of them.")
    for name, encoding in spec.encoders.items():
        if isinstance(encoding, Named) or encoding.column is not None or encoding.aggregate:
            raise option_error(f"encoders.{name}", "says how to encode. Its uses give `encoder` and `column`.")


def _check_id_spaces_exist(spec: ResolvedSpec, values: PlacedValues) -> None:
    for place, value in values:
        names_a_space = place.endswith((".id_space", ".field_id_space")) and isinstance(value, str)
        if names_a_space and value not in spec.id_space_roles:
            raise option_error(place, f"there is no id space {value!r} {choices(value, spec.id_space_roles)}")


def _check_one_clock(schema: Schema) -> None:
    """Check that the time columns all hold dates, or all count ticks."""
    with_ticks = []
    with_dates = []
    for table, options in schema.options.items():
        if not options.time:
            continue
        if schema.time_options(table, options.time).time_unit == "ticks":
            with_ticks.append(place_of(table))
        else:
            with_dates.append(place_of(table))
    if with_ticks and with_dates:
        raise option_error(
            f"{with_dates[-1]}.time",
            f"holds dates, but {with_ticks[-1]} counts ticks. Use `ticks` for all or for none.",
        )


def _check_values_suit_the_clock(values: PlacedValues, *, counts_ticks: bool) -> None:
    """Check that durations and times are plain numbers if the clock counts ticks, and are not otherwise."""
    wrong_duration = Interval if counts_ticks else Ticks
    wrong_time = Date if counts_ticks else Tick
    for place, value in values:
        if isinstance(value, wrong_duration):
            raise option_error(
                place, "use a plain number with `time_unit: ticks`, and a duration such as 24h otherwise."
            )
        if isinstance(value, wrong_time):
            raise option_error(
                place, "use a plain number with `time_unit: ticks`, and a date such as 2024-06-01 otherwise."
            )
        if isinstance(value, Calendar) and counts_ticks:
            raise option_error(place, "ticks are no dates, so they have no calendar. Use `age` or `gap` with a `wave`.")


def _check_fit_split(spec: ResolvedSpec) -> None:
    has_splits = spec.samples is not None and spec.samples.split is not None
    if has_splits and not spec.fit_splits:
        raise option_error("fit_split", "the samples have splits. Name the one to fit on, as in `fit_split: train`.")
    if spec.fit_splits and not has_splits:
        raise option_error(
            "fit_split", "the samples have no `split`. Name a column or a rule there, or remove this key."
        )


def _check_inputs_and_targets(spec: ResolvedSpec, context: CheckContext) -> None:
    """Let each input and target check itself against the rest of the spec."""
    # An input that follows another takes that one's events, so the inputs that follow none go first.
    leaders = [name for name, options in spec.inputs.items() if options.leader is None]
    followers = [name for name, options in spec.inputs.items() if options.leader is not None]
    for name in leaders + followers:
        spec.inputs[name].check(name, context)
    for name, target in spec.targets.items():
        target.check(name, context)


def _check_one_target_changes_each_input(spec: ResolvedSpec) -> None:
    """Masking, shifting and drawing negatives each rewrite an input, so two targets cannot do so to the same one."""
    changed_by: dict[str, str] = {}  # input -> target
    for name, target in spec.targets.items():
        if not isinstance(target, TokenTarget | Item):
            continue
        if isinstance(target, Item) and not getattr(spec.inputs[target.input], "negatives", None):
            continue
        if target.input in changed_by:
            raise option_error(
                f"targets.{name}.input",
                f"{changed_by[target.input]!r} changes this input already. Give each its own input.",
            )
        changed_by[target.input] = name


def _check_one_input_has_a_stride(spec: ResolvedSpec) -> None:
    """A stride cuts each sample into tiles, and all inputs share the samples."""
    with_stride = [name for name, options in event_inputs(spec.inputs).items() if options.stride]
    if len(with_stride) > 1:
        raise option_error(
            f"inputs.{with_stride[1]}.stride",
            f"{with_stride[0]!r} makes the tiles. Let this one follow it, or remove the key.",
        )
