"""What each of two ranks runs."""

from pathlib import Path

import pyarrow.parquet as pq
import torch.distributed as dist

import eventbatch as eb
from tests.support.sharding import events, samples, shard_count, spec_of

SAMPLE_COUNT = 139


def prepared(**options):
    labels = samples(SAMPLE_COUNT, part=["test" if number % 3 else "train" for number in range(SAMPLE_COUNT)])
    spec = spec_of(targets={}, fit_split="train")
    spec["samples"] = spec["samples"] | {"split": "part"}
    return eb.prepare(spec, tables={"events": events()}, samples=labels, device="cpu", **options)


def sum_ids(batch):
    return batch.inputs["history"]["ids"].sum(1)


def predict_on_ranks(folder):
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    data = prepared(cache=Path(folder, "cache"), memory_limit="40KB")
    assert shard_count(data) > 1
    loader = data.loader("*", batch_size=4, bucket=True, shuffle=True, lanes=2)
    fillers = sum(bool(batch.metadata["is_filler"].all()) for batch in loader)
    Path(folder, f"fillers-{rank}").write_text(str(fillers))

    eb.predict(sum_ids, loader, folder / "written.parquet")
    # The file is there for every rank once the call returns.
    assert pq.read_metadata(folder / "written.parquet").num_rows == SAMPLE_COUNT
    pq.write_table(eb.predict(sum_ids, loader), folder / f"returned-{rank}.parquet")

    try:
        eb.predict(lambda batch: sum_ids(batch)[:, None][: 99 * (1 - rank)], loader, folder / "failed.parquet")
    except eb.EventbatchError as error:
        Path(folder, f"error-{rank}").write_text(str(error))
    dist.destroy_process_group()
