"""The changed copies of a user's spec that an audit prepares."""

from collections.abc import Collection
from datetime import datetime

from eventbatch.features.targets import TimeToEvent
from eventbatch.options import Options, rewritten
from eventbatch.read.options import FileOptions
from eventbatch.read.time_literals import Date, Tick
from eventbatch.spec import Spec
from eventbatch.spec.model import resolve


def for_frames(spec: Spec) -> Spec:
    """Drop the options of files, which reading them has applied, and the columns that only metadata needs."""
    defaults = {name: field.get_default(call_default_factory=True) for name, field in FileOptions.model_fields.items()}

    def without_file_options(options: Options) -> Options:
        if not isinstance(options, FileOptions):
            return options
        changes = dict(defaults)
        if hasattr(options, "passthrough"):
            changes |= {"id": None, "passthrough": ()}
        if hasattr(options, "min_rows"):
            # In the frames, the rows that it dropped have no keys. So the others stay, however many are deleted.
            changes["min_rows"] = dict.fromkeys(options.min_rows, 1)
        return options.model_copy(update=changes)

    return rewritten(spec, without_file_options)


def without_labels(spec: Spec, cutoffs: Collection[int | datetime]) -> Spec:
    """Drop the labels and the splits, which are made from the future. A schedule keeps only the given cut-offs."""
    fields = resolve(spec).fields
    targets = {}
    for name, target in spec.targets.items():
        if not (isinstance(target, TimeToEvent) or any(field.is_label for field in fields[name])):
            targets[name] = target

    samples = spec.samples
    if samples is not None:
        changes: dict[str, object] = {"split": None}
        if samples.is_scheduled:
            changes |= {"every": None, "random": None, "start": None, "end": None}
            changes["at"] = tuple(_as_literal(cutoff) for cutoff in sorted(set(cutoffs)))
        samples = samples.model_copy(update=changes)
    return spec.model_copy(update={"targets": targets, "fit_split": None, "samples": samples})


def _as_literal(cutoff: int | datetime) -> Tick | Date:
    return Tick(cutoff) if isinstance(cutoff, int) else Date(cutoff.isoformat())
