# The shape of PANTHER: one id for each payment, the profile as a prefix, and groups of like customers.
tables:
  users: {path: users.csv, key: user_id}
  payments: {path: payments.parquet, entity: user_id, time: ts}
samples: {path: labels.csv, entity: user_id, time: cutoff, split: split}
fit_split: train
inputs:
  profile:
    kind: tokens
    entity:
      users: {country: vocabulary, age: {kind: buckets, bins: 12}}
  history:
    kind: composite
    events:
      payments: {merchant: vocabulary, amount: {kind: buckets, bins: 4}}
    top_k: 40
    required: [merchant]
    max_events: 16
targets:
  next: {kind: next_token, input: history, prefix: profile}
  peers:
    kind: matching_group
    entity:
      users: {age: {kind: buckets, bins: 6}}
