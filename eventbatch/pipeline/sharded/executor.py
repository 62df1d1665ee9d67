"""Run tasks one by one here, or on a Dask cluster, whose scheduler runs again what a lost worker had."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from eventbatch.errors import EventbatchError
from eventbatch.pipeline.sharded.partition_reducer import GlobalStats, combined
from eventbatch.pipeline.sharded.partitions import Partition
from eventbatch.pipeline.sharded.task_store import TaskStore
from eventbatch.pipeline.sharded.tasks import Report, Stage, run_task
from eventbatch.progress import tracked

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_ROUNDS = 12


@dataclass(frozen=True)
class Executor:
    client: Any

    def __post_init__(self) -> None:
        if self.client is not None and not all(hasattr(self.client, name) for name in ("map", "gather", "cancel")):
            raise EventbatchError(f"client: expected a dask.distributed.Client, got {self.client!r:.60}.")

    def task_store(self, own: TaskStore) -> TaskStore:
        """Return the store that its tasks use, given that of this process."""
        return own if self.client is None else own.for_workers()

    def map(self, task: Callable[[_Item], _Result], items: Sequence[_Item], title: str) -> list[_Result]:
        if not items:
            return []
        if self.client is None:
            return list(map(task, tracked(items, title)))
        from distributed import KilledWorker, as_completed

        # A task is not pure to Dask: its entry may have been removed since an earlier call.
        futures = self.client.map(task, items, pure=False)
        try:
            finished = as_completed(futures, loop=self.client.loop)
            for _ in tracked(items, title):
                next(finished).result()
            results: list[_Result] = self.client.gather(futures)
        except KilledWorker as error:
            raise EventbatchError(
                f"Dask gave up on a task whose workers died ({error}). If they ran out of memory, lower "
                "`memory_limit`, which is for each thread of a worker. Finished work is kept."
            ) from error
        finally:
            self.client.cancel(futures)
        return results

    def run_until_agreed(self, stage: Stage, partitions: Sequence[Partition]) -> Stage:
        """Run a stage on every partition, and return it with the global statistics that its last round was given.

        Some values depend on all partitions, such as whether times need nanoseconds. A task that is not given such a
        value uses its own. The tasks run again until all have used the combined value.
        """
        title = "Building shards" if stage.builds else "Fitting"
        for _ in range(_MOST_ROUNDS):
            reports = self.map(partial(run_task, stage), partitions, title)
            # Fitting has settled the values, and saw rows that a shard may leave out.
            settled = stage.global_stats if stage.builds else {}
            global_stats = combined([settled, *(report.global_stats for report in reports)])
            if all(_used_final_values(report, stage.global_stats, global_stats) for report in reports):
                _raise_first_error(reports)
                return stage
            for partition in partitions:
                stage.task_store.remove(stage.entry(partition))
            stage = replace(stage, global_stats=global_stats)
        raise EventbatchError("the partitions do not come to agree on the data. Prepare it without `memory_limit`.")


def _used_final_values(report: Report, given: GlobalStats, final: GlobalStats) -> bool:
    """Say whether each value that a task used, the given one or else its own, is that of all partitions."""
    return all(given.get(name, own) == final[name] for name, own in report.global_stats.items())


def _raise_first_error(reports: Sequence[Report]) -> None:
    """Raise the error of the task that stopped earliest. The values that it withheld may have failed the others."""
    failed = [report for report in reports if report.error]
    if failed:
        raise EventbatchError(min(failed, key=lambda report: len(report.global_stats)).error)
