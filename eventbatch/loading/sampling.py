"""Choose an epoch's samples, and their order."""

import numpy as np
import torch

from eventbatch.errors import EventbatchError, choices
from eventbatch.loading.contents import Contents
from eventbatch.loading.options import Batching
from eventbatch.randomness import Purpose, epoch_key, mix64, order_of, random_fractions


def given_weights(weights: object, contents: Contents, rows: np.ndarray) -> np.ndarray:
    """Return the weights of `rows`, from one weight for each row of the samples table or a pass-through column."""
    samples = contents.samples
    if isinstance(weights, str):
        if weights not in samples.passthrough:
            known = choices(weights, samples.passthrough)
            raise EventbatchError(f"weights: {weights!r} is not under `samples.passthrough` {known}")
        weights = samples.passthrough[weights].to_numpy()
    try:
        values = np.asarray(
            weights.detach().cpu().double() if isinstance(weights, torch.Tensor) else weights, np.float64
        )
    except (TypeError, ValueError) as error:
        raise EventbatchError(f"weights: expected numbers ({error}).") from error
    if values.shape != (samples.table_length,):
        raise EventbatchError(
            f"weights: expected one for each of the {samples.table_length:,} samples, got {values.shape}."
        )
    chosen: np.ndarray = values[samples.in_table(rows)]
    bad = np.flatnonzero(~np.isfinite(chosen) | (chosen < 0))
    if len(bad):
        raise EventbatchError(
            f"weights: {samples.describe(rows[bad[0]])} has {chosen[bad[0]]}. Use finite values >= 0."
        )
    return chosen


def balancing_weights(label: str, contents: Contents, rows: np.ndarray) -> np.ndarray:
    """Give every class of a label the same total weight, and samples with no label none."""
    columns = {column.address[1:]: column.data for column in contents.sample_columns if column.address[0] == "targets"}
    columns = {key: data for key, data in columns.items() if len(key) == 2 and data.ndim == 1}
    if (label, "values") not in columns:
        raise EventbatchError(f"balance: {label!r} is no label {choices(label, {key[0]: 0 for key in columns})}")
    values, present = (contents.backend.fetch(columns[label, key])[rows] for key in ("values", "present"))
    if (values != np.round(values.astype(np.float64))).any():
        raise EventbatchError(f"balance: {label!r} holds fractions, not classes. Give it `buckets`, or use `weights`.")
    _, classes, counts = np.unique(values[present], return_inverse=True, return_counts=True)
    weights = np.zeros(len(rows))
    weights[present] = 1 / counts[classes]
    return weights


def choose(rows: np.ndarray, keys: np.ndarray, weights: np.ndarray | None, options: Batching, epoch: int) -> np.ndarray:
    """Return the epoch's rows of the samples table. With weights, they are drawn with replacement."""
    if weights is not None and len(rows):
        totals = np.cumsum(weights / weights.max())
        fractions = random_fractions(epoch_key(options.seed, epoch, Purpose.WEIGHTS), options.max_samples or len(rows))
        drawn: np.ndarray = rows[totals.searchsorted(fractions * totals[-1], "right")]
        return drawn if options.shuffle else np.sort(drawn)
    if options.shuffle:
        rows = rows[order_of(mix64(keys[rows] ^ epoch_key(options.seed, epoch, Purpose.SHUFFLE)))]
    return rows[: options.max_samples]
