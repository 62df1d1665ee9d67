# CoLES: five random runs of each customer's payments, which the model learns to tell from other customers' runs.
tables:
  payments: {path: payments.parquet, entity: user_id, time: ts}
samples: {table: payments, at: ["2026-01-01"], split: {kind: hash, shares: {train: 0.8, test: 0.2}}}
fit_split: train
inputs:
  history:
    kind: columns
    events:
      payments:
        merchant: vocabulary
        amount: {kind: zscore, log: true}
    max_events: 200
targets:
  views: {kind: views, input: history, count: 5, min_events: 8, max_events: 20, dropout: 0.1}
