# Any spec with a label of classes will do: the model is built from a description of its tensors.
tables:
  users: {path: users.csv, key: user_id}
  payments: {path: payments.parquet, entity: user_id, time: ts}
samples: {path: labels.csv, entity: user_id, time: cutoff, split: split}
fit_split: train
inputs:
  profile:
    kind: columns
    entity:
      users: {country: vocabulary, age: {kind: buckets, bins: 6}}
  recent:
    kind: columns
    events:
      payments: {merchant: vocabulary, amount: {kind: zscore, log: true}}
    max_events: 16
targets:
  churn: {kind: label, column: churned, encoding: vocabulary}
