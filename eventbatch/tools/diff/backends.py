"""Compare two devices' batches of one spec."""

from collections.abc import Iterator
from pathlib import Path

from eventbatch._prepare import prepare
from eventbatch.batch import Batch
from eventbatch.dataset import Dataset
from eventbatch.errors import EventbatchError
from eventbatch.features.targets import Masked
from eventbatch.features.targets.base import TokenTarget
from eventbatch.load.dumps.dumper import Dumper
from eventbatch.load.loader import Loader
from eventbatch.tools.diff.findings import Finding, sample_of
from eventbatch.tools.diff.values import Comparison, Tolerance, compare

_BATCH_SIZE = 256


def compare_backends(spec: Path, devices: tuple[str, str], tolerance: Tolerance) -> Iterator[Finding]:
    """Prepare the spec on each device, and compare an epoch of every split."""
    with prepare(spec, device=devices[0]) as data_a, prepare(spec, device=devices[1]) as data_b:
        if len(data_a) != len(data_b) or data_a.splits != data_b.splits:
            sizes = f"{data_a.splits or len(data_a)} against {data_b.splits or len(data_b)}"
            yield Finding({"name": "samples"}, Comparison((), f"their numbers differ: {sizes}"))
            return

        sizes_by_split: dict[str | None, int] = dict(data_a.splits.items()) or {None: len(data_a)}
        for split in (name for name, size in sizes_by_split.items() if size):
            pairs = zip(_loader(data_a, split), _loader(data_b, split), strict=True)
            for step, (batch_a, batch_b) in enumerate(pairs):
                tags = {"name": "batch", "step": step}
                if split is not None:
                    tags["split"] = split
                for comparison in compare(batch_a, batch_b, tolerance):
                    field = _field_of(data_a, batch_a, comparison)
                    yield Finding(tags, comparison, sample_of(batch_a, comparison), field)

        if data_a.fitted != data_b.fitted:
            yield Finding({"name": "fitted"}, Comparison((), "the fitted states differ"))


def _loader(data: Dataset, split: str | None) -> Loader:
    """Return a loader that dumps nothing, whatever the environment asks for."""
    dumper = Dumper()
    dumper.folder = None
    return data.loader(split, batch_size=_BATCH_SIZE, evaluate=False, world_size=1, dumper=dumper)


def _field_of(data: Dataset, batch: Batch, comparison: Comparison) -> str | None:
    """Name the field of the first element that differs, if that can be told."""
    if comparison.first_at is None or len(comparison.address) < 3:
        return None
    _, name, key, *below = comparison.address
    if below:
        return below[0]
    target = data.spec.targets.get(name)
    if key not in ("ids", "labels"):
        return getattr(target, "column", None)

    # A special id belongs to no field. The other side's id may, and so may the label of a masked token.
    input_name = target.input if isinstance(target, TokenTarget) else name
    ids = list(comparison.first_at.values)
    for target_name, options in data.spec.targets.items():
        if isinstance(options, Masked) and options.input == input_name:
            ids.append(int(batch.targets[target_name]["labels"][comparison.first_at.index]))
    for number in ids:
        try:
            (token,) = data.decode(input_name, [number])
        except EventbatchError:
            continue
        if token.field:
            return f"{token.table}.{token.field}"
    return None
