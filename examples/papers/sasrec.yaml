# SASRec with a sampled softmax, on MovieLens 100k: the 5-core, with each user's last two ratings held out.
tables:
  ratings:
    path: ml-100k.inter
    format: csv
    entity: "user_id:token"
    time: "timestamp:float"
    time_unit: s
    min_rows: {"user_id:token": 5, "item_id:token": 5}
  films: {path: ml-100k.item, format: csv, key: "item_id:token"}
samples:
  table: ratings
  earlier_ties: true
  split: {kind: last, counts: {valid: 1, test: 1}, one_sequence: true}
fit_split: train
encoders: {film: vocabulary}
id_spaces: {films: {}}
inputs:
  history:
    kind: tokens
    events: {ratings: {film: {encoder: film, column: "item_id:token"}}}
    id_space: films
    max_events: 50
    keep: even
    layout: {kind: padded, side: left, width: 50}
  films:
    kind: catalogue
    items: {films: {film: {encoder: film, column: "item_id:token"}}}
    id_space: films
    seen: {ratings: "item_id:token"}
targets:
  next: {kind: next_token, input: history, negatives: {count: 128, by: popularity}}
  held_out: {kind: item, input: films, column: "item_id:token"}
