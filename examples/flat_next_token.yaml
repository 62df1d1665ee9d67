# The shape of nuFormer: one stream of field tokens and text pieces, with markers, and the next token as the label.
tables:
  payments: {path: payments.parquet, entity: user_id, time: ts, ties: shuffle}
samples: {path: labels.csv, entity: user_id, time: cutoff, split: split}
fit_split: train
inputs:
  history:
    kind: tokens
    events:
      payments:
        amount: {kind: buckets, bins: 8}
        weekday: {kind: vocabulary, time: weekday}
        merchant: {kind: text, vocabulary_size: 400}
    markers: {before: bos, after_each: sep}
    max_event_tokens: 8
    max_tokens: 48
    keep: random
targets:
  next: {kind: next_token, input: history}
