# The shape of ETHOS: one stream of a patient's admissions and lab results, with tokens for the time between them.
tables:
  admissions: {path: admissions.parquet, entity: patient, time: at}
  labs: {path: labs.parquet, entity: patient, time: at}
samples: {table: admissions, at: ["2030-01-01"], split: {kind: hash, shares: {train: 0.8, test: 0.2}}}
fit_split: train
inputs:
  stream:
    kind: tokens
    events:
      admissions: {diagnosis: vocabulary}
      labs:
        test: vocabulary
        result: {kind: buckets, bins: 4, by: test, medians: true}
    gap_token: {min_gap: 5m, boundaries: [1d, 30d]}
    markers: {before: bos}
    max_tokens: 48
    keep: even
targets:
  next: {kind: next_token, input: stream}
