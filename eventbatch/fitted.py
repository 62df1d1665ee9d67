"""What fitting learns: all that is needed to encode other data in the same way."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eventbatch import storage
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at
from eventbatch.options import fingerprint
from eventbatch.pipeline.id_lookup import HasIds, IdLookup
from eventbatch.pipeline.serialize import pack, pack_spec, unpack
from eventbatch.pipeline.serving.encoder_info import EncoderViews
from eventbatch.pipeline.serving.exporting import pinned_spec
from eventbatch.pipeline.serving.fetches import requirements_of
from eventbatch.pipeline.serving.pinning import Pinned, check_unchanged
from eventbatch.pipeline.serving.plan import Plan, for_requests
from eventbatch.pipeline.serving.requirements import Requirements
from eventbatch.pipeline.token_rows import StreamReader
from eventbatch.read.clock import Clock
from eventbatch.spec import Spec
from eventbatch.spec.model import resolve
from eventbatch.spec.resolved import ResolvedSpec
from eventbatch.storage.objects import lost_on_writing_back

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from eventbatch.batch import Batch
    from eventbatch.pipeline.serving.deployment import Difference
    from eventbatch.pipeline.serving.encode import Server

_KIND = "fitted state"
_MAX_ROWS = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(HasIds):
    """Made by `prepare`: the encoders, column types and clock. It holds no rows, and is the same on every backend."""

    spec: Spec
    """This is the spec that the state was fitted for. In a loaded state, it has no paths."""
    clock: Clock
    """All times are counted in this unit: `us`, `ns` or `ticks`."""
    _state: FittedState

    def __repr__(self) -> str:
        return f"Fitted(inputs={list(self.spec.inputs)}, targets={list(self.spec.targets)}, clock={self.clock!r})"

    @cached_property
    def fingerprint(self) -> str:
        """This is a hash of what was fitted."""
        return fingerprint([self.clock, self._state.content()])

    @property
    def fingerprints(self) -> dict[str, str]:
        """These are hashes of the columns' types, of the spec, of the whole state, and of the inputs' half of it."""
        types = {key: str(encoder.type) for key, encoder in self._state.encoders.items()}
        return {
            "schema": fingerprint([self.clock, sorted(types.items()), list(self._state.columns().items())]),
            "spec": self.spec.fingerprint,
            "state": self.fingerprint,
            "inputs": self._fingerprint_of_inputs(list(self.spec.inputs)),
        }

    def _fingerprint_of_inputs(self, names: Sequence[str]) -> str:
        state = self.pin(*(f"inputs.{name}" for name in names)).state
        # Weights stay usable under other filters.
        return fingerprint([self.clock, replace(state, compared={}).content()])

    @cached_property
    def encoders(self) -> EncoderViews:
        """This has a read-only view of each encoder, by its place in the spec."""
        return EncoderViews(self._resolved_spec, self._state)

    @cached_property
    def _resolved_spec(self) -> ResolvedSpec:
        return resolve(self.spec)

    @cached_property
    def _ids(self) -> IdLookup:
        return IdLookup(self._resolved_spec, self._state)

    def summary(self) -> dict[str, Any]:
        """Return the clock, each encoder's kind, type and size, and each id space's size, as plain data."""
        return {
            "clock": self.clock,
            "encoders": {name: view.summary() for name, view in self.encoders.items()},
            "id_spaces": {name: space.size for name, space in self._state.spaces.items()},
        }

    def to_rows(self, name: str, ids: Any, *, start: Any = None) -> pa.Table:
        """Turn sequences of ids back into a table of events. A row that is not well formed has a `problem`.

        Args:
            name: An input of kind `tokens` or `composite`.
            ids: One sequence or several, as a tensor, an array or lists. Padding is skipped.
            start: The time from which the gaps count, for all sequences or for each. With none, times are durations.
        """
        return StreamReader(name, self._resolved_spec, self._state, self.clock).read(ids, start)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder that can be moved, and loaded on any backend."""
        storage.save(folder, storage.Saved(_KIND, pack_fitted(self), None, self.fingerprints, self.summary()))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Fitted:
        """Check every file, and that this release makes of them just what was saved. No data is read."""
        saved = storage.load(folder, _KIND)
        with at(str(folder)):
            fitted = unpack_fitted(saved.tree)
            fingerprints = {name: value for name, value in fitted.fingerprints.items() if name in saved.fingerprints}
            found = {**pack_fitted(fitted), "fingerprints": fingerprints}
            lines = lost_on_writing_back({**saved.tree, "fingerprints": saved.fingerprints}, found)
            if lines:
                raise EventbatchError(
                    f"does not write back to the same content (the saved against the loaded: {'; '.join(lines)}). "
                    "Load it with the release that saved it, or fit again."
                )
        return fitted

    def inputs_only(self) -> Pinned:
        """Keep the inputs' encoders and id spaces, and fit the targets and any new inputs: for fine-tuning."""
        names = [f"inputs.{name}" for name in self.spec.inputs]
        return Pinned.of(self.spec, self._resolved_spec, self.clock, self._state, names, all_inputs=True)

    def pin(self, *names: str) -> Pinned:
        """Keep some `encoders`, or whole inputs and targets such as `inputs.history`, and have all else fitted."""
        return Pinned.of(self.spec, self._resolved_spec, self.clock, self._state, names)

    def pinned_spec(self) -> Spec:
        """Return the spec with the fitted values written into it, which leaves nothing to fit."""
        return pinned_spec(self.spec, self._state)

    def save_weights(self, model: torch.nn.Module | Mapping[str, torch.Tensor], path: str | os.PathLike[str]) -> None:
        """Write a safetensors file that names this state."""
        from eventbatch.pipeline.serving import weights

        weights.save(
            Path(path).expanduser(), model, self.fingerprints, list(self.spec.inputs), self._fingerprint_of_inputs
        )

    def load_weights(self, path: str | os.PathLike[str], *, inputs_only: bool = False) -> dict[str, torch.Tensor]:
        """Return a `state_dict` that was saved with this state, or with `inputs_only` one whose inputs agree."""
        from eventbatch.pipeline.serving import weights

        file, inputs = Path(path).expanduser(), list(self.spec.inputs)
        return weights.load(file, self.fingerprint, inputs, self._fingerprint_of_inputs, inputs_only=inputs_only)

    def encode(
        self,
        *,
        tables: Mapping[str, object] | None = None,
        samples: object | None = None,
        device: str | torch.device = "cpu",
        layouts: Mapping[str, object] | None = None,
        max_rows: int = _MAX_ROWS,
    ) -> Batch:
        """Return the inputs of a few samples as one batch, with the bits that they would have in training.

        Args:
            tables: For each table that an input reads, a frame or a list of dicts. It may be empty.
            samples: The same for the samples, where the spec has them. They need no label or split.
            device: Where the work is done, and the batch is.
            layouts: Layouts by input, in place of the spec's.
            max_rows: The most rows that the tables and the samples may have together.
        """
        return self._server.encode(tables, samples, device, layouts, max_rows)

    def encode_many(
        self,
        requests: Sequence[Mapping[str, object]],
        *,
        device: str | torch.device = "cpu",
        layouts: Mapping[str, object] | None = None,
        max_rows: int = _MAX_ROWS,
    ) -> Batch:
        """Return one batch in which each request's samples have what `encode` would give them alone.

        Each request is a dict with the `tables` and `samples` of `encode`. `max_rows` is for each of them.
        """
        return self._server.encode_many(requests, device, layouts, max_rows)

    def requirements(self) -> Requirements:
        """Say which columns and rows a request must bring."""
        return requirements_of(Plan(for_requests(self.spec), self._state))

    def check_requests(
        self, requests: Sequence[Mapping[str, object]], *, tables: Mapping[str, object] | None = None
    ) -> Difference | None:
        """Return the first place at which logged requests give other inputs than the offline tables, if there is one.

        Args:
            requests: As `encode_many` takes them.
            tables: Frames or paths of the whole tables, as `prepare` takes them. By default, the spec's paths.
        """
        from eventbatch.pipeline.serving.deployment import first_difference

        return first_difference(self.spec, self.clock, self._state, requests, {} if tables is None else tables)

    @cached_property
    def _server(self) -> Server:
        # Looking into a state does not need torch, and serving does.
        from eventbatch.pipeline.serving.encode import Server

        return Server(self.spec, self.clock, self._state, {"spec": self.spec, "fitted": self})

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out what is cached, so that a state can go to other processes."""
        return Fitted, (self.spec, self.clock, self._state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fitted) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)


def state_of(fitted: Fitted) -> FittedState:
    """Return the encoders and id spaces themselves. The caller must not change them."""
    return fitted._state  # noqa: SLF001


def pack_fitted(fitted: Fitted | Pinned, with_record: bool = True) -> dict[str, Any]:
    """Return a whole or a pinned state as a tree that can be saved or hashed.

    Without its record of how columns were read, the tree is the first release's, whose hash saved loaders hold.
    """
    key, state = ("pinned", fitted.state) if isinstance(fitted, Pinned) else ("state", state_of(fitted))
    parts = {name: part for name, part in pack(state).items() if name != "read" or (with_record and state.read)}
    return {"spec": pack_spec(fitted.spec), "clock": fitted.clock, key: parts}


def unpack_fitted(tree: Mapping[str, Any]) -> Fitted:
    """Undo `pack_fitted` for a whole state."""
    with at("its spec"):
        spec = Spec(**tree["spec"])
    return Fitted(spec, tree["clock"], unpack(tree["state"]))


def state_for(spec: ResolvedSpec, fitted: Fitted | Pinned) -> FittedState:
    """Return a copy of the state, if it gives every field of `spec` the ids that it was fitted with."""
    if isinstance(fitted, Pinned):
        return fitted.state_for(spec)
    if not isinstance(fitted, Fitted):
        raise EventbatchError(
            f"fitted: expected the `.fitted` of a dataset, or `eb.Fitted.load(folder)`, got {type(fitted).__name__}."
        )
    check_unchanged(spec, fitted._resolved_spec, spec.components)  # noqa: SLF001
    return state_of(fitted).copy()
