"""The `device` kind: `Dataset.loader`, over one prepared dataset or several."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any, ClassVar

from eventbatch.errors import EventbatchError, at
from eventbatch.load.configured.base import ConfiguredLoader, LoaderOptions, Processing
from eventbatch.load.configured.combining import combine, combined_length
from eventbatch.load.loader import Loader
from eventbatch.load.options import Batching, RankOptions, Sharding
from eventbatch.load.position import Position, Positioned
from eventbatch.options import Natural, Options, plain_errors


class DeviceOptions(LoaderOptions, Batching, Sharding, RankOptions):
    """This kind loads prepared datasets and traces. It passes its options to each one's `loader`."""

    weights: str | tuple[float, ...] | None = None
    """Samples are drawn with replacement by these weights: one for each row of the samples table, or the name of a
    pass-through column.
    """
    device: str | None = None
    """A CPU dataset delivers its batches to this GPU, through pinned memory."""


class _CombinedCheckpoint(Options):
    epoch: Natural
    steps: Natural
    ended: tuple[bool, ...]
    combining: dict[str, Any]
    loaders: tuple[dict[str, Any], ...]


class DeviceLoader(ConfiguredLoader, Positioned):
    """An item is a `Batch`, or with `zip` a tuple of them."""

    options_type: ClassVar[type[LoaderOptions]] = DeviceOptions

    def __init__(self, options: DeviceOptions, datasets: Sequence[Any], process: Processing, seed: int) -> None:
        if not all(callable(getattr(dataset, "loader", None)) for dataset in datasets):
            raise EventbatchError("takes datasets from prepare(), and traces. For others, use the kind `pytorch`.")
        seed = options.seed if "seed" in options.model_fields_set else seed
        super().__init__(options.model_copy(update={"seed": seed}), datasets, process, seed)
        self._position = Position.start(options.epoch)
        self._ended = [False] * len(datasets)
        self._open()

    def _open(self) -> None:
        # Only those that were given, since a trace has no options for shards.
        given = self.options.model_fields_set - {"kind", "combine", "mix_weights"}
        arguments = {key: getattr(self.options, key) for key in given}
        self._loaders: list[Loader] = [dataset.loader(**arguments) for dataset in self.datasets]
        self._holds_loaded_states = False

    def __len__(self) -> int:
        return combined_length([len(loader) for loader in self._loaders], self.options)

    def set_epoch(self, epoch: int) -> None:
        self._move(self._position.at_epoch(epoch))

    def _move(self, position: Position) -> None:
        """Go to a position. Unless it is a saved one, each dataset's loader goes to the start of its epoch."""
        self._position = position
        if not position.is_resuming:
            if self._holds_loaded_states:
                # A loader that an abandoned pass never reached would still go on from its state.
                self._open()
            self._ended = [False] * len(self._loaders)
            for loader in self._loaders:
                loader.set_epoch(position.epoch)

    def __iter__(self) -> Iterator[Any]:
        position = self._position.for_next_pass()
        self._move(position)
        ended = self._ended

        def batches(index: int) -> Generator[Any, None, None]:
            # One dataset may have no batch, as long as another has.
            if len(self._loaders[index]) or not any(map(len, self._loaders)):
                yield from self._loaders[index]
            ended[index] = True

        with ExitStack() as stack:
            streams = []
            for index, has_ended in enumerate(ended):
                streams.append(None if has_ended else stack.enter_context(closing(batches(index))))
            for item in combine(streams, self.options, self.seed, position.epoch, position.cursor):
                processed = self.process(item)
                left = [0 if over else loader.steps_left for loader, over in zip(self._loaders, ended, strict=True)]
                position.advance(position.cursor + 1, is_last=not combined_length(left, self.options))
                yield processed
        if position is self._position:
            self._move(position.next_epoch())

    def _combining(self) -> dict[str, Any]:
        return self.options.model_dump(mode="json", include={"combine", "mix_weights"}) | {"datasets": len(self._ended)}

    def state_dict(self) -> dict[str, Any]:
        """Return JSON data, as `Loader.state_dict` does."""
        loaders = tuple(loader.state_dict() for loader in self._loaders)
        steps, ended = self._position.cursor, tuple(self._ended)
        state = _CombinedCheckpoint(
            epoch=self.epoch, steps=steps, ended=ended, combining=self._combining(), loaders=loaders
        )
        return state.model_dump(mode="json")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        with at("not this loader's state"), plain_errors():
            saved = _CombinedCheckpoint.model_validate(state)
        if saved.combining != self._combining():
            raise EventbatchError(
                f"the state was saved with {saved.combining} (now {self._combining()}). Restore that."
            )
        self._holds_loaded_states = True
        for loader, loader_state in zip(self._loaders, saved.loaders, strict=True):
            loader.load_state_dict(loader_state)
        self._position, self._ended = self._position.resumed(saved.epoch, saved.steps), list(saved.ended)
