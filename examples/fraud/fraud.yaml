# Each payment is a sample. It sees its own amount, its user's last payments, and what was known of its shop.
tables:
  payments: {path: payments.csv, entity: user_id, time: ts}
  shop_payments: {path: payments.csv, entity: shop_id, sample_key: shop_id, time: ts}
  # Whether a payment was fraud is known only once it has been reviewed.
  shop_reviews: {path: payments.csv, entity: shop_id, sample_key: shop_id, time: ts, recorded: reviewed_at}
  visits: {path: payments.csv, entity: [user_id, shop_id], sample_key: [user_id, shop_id], time: ts}
samples:
  table: payments
  split: {kind: time, starts: {valid: 2025-04-01}}
fit_split: train
encoders:
  amount: {kind: zscore, log: true}
inputs:
  payment:
    kind: columns
    sample: {amount: {encoder: amount}}
  history:
    kind: columns
    events:
      payments: {amount: {encoder: amount}}
    max_events: 8
  shop:
    kind: columns
    entity:
      shop_payments:
        last_day: {kind: zscore, log: true, aggregate: count, window: 1d}
        last_month: {kind: zscore, log: true, aggregate: count, window: 30d, gap: 1d}
      shop_reviews:
        fraud_rate: {kind: zscore, aggregate: mean, column: is_fraud, window: 4d}
      visits:
        visits: {kind: zscore, log: true, aggregate: count}
targets:
  fraud: {kind: label, column: is_fraud, known_at: reviewed_at}
