# The shape of PRAGMA: each token has a key (its field) and a value, each event a time, and three draws mask them.
tables:
  payments: {path: payments.parquet, entity: user_id, time: ts}
  clicks: {path: clicks.csv.gz, entity: uid, time: at, time_unit: ms}
samples: {path: labels.csv, entity: user_id, time: cutoff, split: split}
fit_split: train
id_spaces:
  words: {}
inputs:
  history:
    kind: nested
    events:
      payments: {merchant: vocabulary, category: vocabulary, amount: {kind: buckets, bins: 8}}
      clicks: {page: vocabulary}
    columns:
      payments: &times
        age: {time: {kind: age, soft_log: true}}
        hour_sin: {time: {part: hour, wave: sin}}
        hour_cos: {time: {part: hour, wave: cos}}
        weekday_sin: {time: {part: weekday, wave: sin}}
        weekday_cos: {time: {part: weekday, wave: cos}}
      clicks: *times
    max_events: 24
    layout: packed
    token_layout: packed
    extras: [field_ids]
    id_space: words
    field_id_space: words
targets:
  mlm:
    kind: masked
    input: history
    token_rate: 0.15
    event_rate: 0.1
    field_rate: 0.1
    unknown_share: 0.05
    supervise_unknown: false
