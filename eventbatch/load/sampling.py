"""Choose an epoch's samples, and their order."""

from collections.abc import Sequence

import numpy as np
import torch

from eventbatch.backend.randomness import Purpose, epoch_key, mix64, order_of, random_fractions
from eventbatch.errors import EventbatchError, choices
from eventbatch.load.options import Batching
from eventbatch.load.store import Store
from eventbatch.read.memory import check_fits

Members = Sequence[tuple[Store, np.ndarray]]
"""A dataset or each of its shards, with the rows of the split."""

_PLANNING_BYTES_OF_A_DRAW = 24
"""The least that planning takes. Every rank plans the whole epoch."""
_DRAWS_WORTH_CHECKING = 2**20


def weights_of(given: object | None, options: Batching, members: Members) -> list[np.ndarray] | None:
    """Return the sampling weights of each member's rows, or None if the samples have no weights."""
    weights = None if given is None else _given_weights(given, members)
    if options.balance is not None:
        if weights is not None:
            raise EventbatchError("give `weights` or `balance`, not both.")
        weights = _balancing_weights(options.balance, members)
    if weights and any(map(len, weights)) and not any(each.any() for each in weights):
        raise EventbatchError("every sample of this split has the weight 0, so none can be drawn.")
    if weights:
        _check_draws_fit(options.max_samples)
    return weights


def _check_draws_fit(max_samples: int | None) -> None:
    """Weighted samples are drawn with replacement, so nothing but `max_samples` bounds an epoch's size."""
    if max_samples is not None and max_samples > _DRAWS_WORTH_CHECKING:
        task = f"max_samples: planning an epoch of {max_samples:,} draws"
        check_fits(max_samples * _PLANNING_BYTES_OF_A_DRAW, task, "Lower `max_samples`, and run more epochs.")


def _as_numbers(weights: object) -> np.ndarray:
    try:
        if isinstance(weights, torch.Tensor):
            weights = weights.detach().cpu().double()
        return np.asarray(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise EventbatchError(f"weights: expected numbers ({error}).") from error


def _given_weights(weights: object, members: Members) -> list[np.ndarray]:
    """Take one weight for each row of the samples table, or the name of a pass-through column."""
    indexes = [(store.samples, rows) for store, rows in members]
    chosen = []
    if isinstance(weights, str):
        for samples, rows in indexes:
            if weights not in samples.passthrough:
                hint = choices(weights, samples.passthrough)
                raise EventbatchError(f"weights: {weights!r} is not under `samples.passthrough` {hint}")
            values = _as_numbers(samples.passthrough[weights].to_numpy())
            chosen.append(values[samples.in_table(rows)])
    else:
        values = _as_numbers(weights)
        length = max(samples.table_length for samples, _ in indexes)
        if values.shape != (length,):
            raise EventbatchError(f"weights: expected one for each of the {length:,} samples, got {values.shape}.")
        chosen = [values[samples.numbered(rows)] for samples, rows in indexes]

    for values, (samples, rows) in zip(chosen, indexes, strict=True):
        invalid = np.flatnonzero(~np.isfinite(values) | (values < 0))
        if len(invalid):
            sample = samples.describe(rows[invalid[0]])
            raise EventbatchError(f"weights: {sample} has {values[invalid[0]]}. Use finite values >= 0.")
    return chosen


def _classes(label: str, store: Store, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the class of each of these samples, and whether the sample has a label at all."""
    columns = {column.batch_key[1:]: column.data for column in store.sample_columns if column.batch_key[0] == "targets"}
    columns = {key: data for key, data in columns.items() if len(key) == 2 and len(data.shape) == 1}
    if (label, "values") not in columns:
        raise EventbatchError(f"balance: {label!r} is no label {choices(label, {key[0]: 0 for key in columns})}")
    values, present = (store.backend.fetch(columns[label, key])[rows] for key in ("values", "present"))
    if (values != np.round(values.astype(np.float64))).any():
        raise EventbatchError(f"balance: {label!r} holds fractions, not classes. Give it `buckets`, or use `weights`.")
    return values, present


def _balancing_weights(label: str, members: Members) -> list[np.ndarray]:
    """Give every class of a label the same total weight, and samples with no label none."""
    found = [_classes(label, store, rows) for store, rows in members]
    classes, counts = np.unique(np.concatenate([values[present] for values, present in found]), return_counts=True)
    weights = [np.zeros(len(values)) for values, _ in found]
    for own, (values, present) in zip(weights, found, strict=True):
        own[present] = 1 / counts[classes.searchsorted(values[present])]
    return weights


def choose(rows: np.ndarray, keys: np.ndarray, weights: np.ndarray | None, options: Batching, epoch: int) -> np.ndarray:
    """Return the epoch's rows of the samples table. With weights, they are drawn with replacement."""
    if weights is not None and len(rows):
        totals = np.cumsum(weights / weights.max())
        fractions = random_fractions(epoch_key(options.seed, epoch, Purpose.WEIGHTS), options.max_samples or len(rows))
        drawn: np.ndarray = rows[totals.searchsorted(fractions * totals[-1], "right")]
        return drawn if options.shuffle else np.sort(drawn)
    if options.shuffle:
        # Sorting by a hash of each sample's own key gives an order that does not depend on the table's order.
        hashes = mix64(keys.take(rows) ^ epoch_key(options.seed, epoch, Purpose.SHUFFLE))
        rows = rows.take(order_of(hashes))
    return rows[: options.max_samples]
