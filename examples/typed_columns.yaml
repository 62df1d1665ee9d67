# The shape of TREASURE: a tensor for each field, a withheld label for each payment, and the next payment's fields.
tables:
  payments: {path: payments.parquet, entity: user_id, time: ts}
samples: {path: labels.csv, entity: user_id, time: cutoff, split: split}
fit_split: train
inputs:
  recent:
    kind: columns
    events:
      payments:
        merchant: vocabulary
        gap: {kind: zscore, log: true, clip: 5, time: gap}
    max_events: 16
targets:
  withheld:
    kind: aligned
    input: recent
    events:
      payments:
        category: vocabulary
        is_large: {kind: threshold, column: amount, classes: [small, large]}
  next: {kind: next_event, input: recent, only: [merchant]}
