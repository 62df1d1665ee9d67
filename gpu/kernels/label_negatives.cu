// Draws the negatives of a sampled softmax. `cpu_fallback/label_negatives.py` defines the draws, and
// `eventbatch/backend/label_negatives.py` the terms.

// As `IdPools` there.
struct IdPools {
  const i64* ids;
  const i64* tickets;
  const double* log_weights;
  const i64* pool_starts;
  const i64* places;
  const i32* guide;
  i64 guide_shift;
};

// One step's labels, and the tensors to make for them.
struct LabelSlots {
  // As `LabelSlots` there. Each has `slot_count` elements.
  const i64* labels;
  const i64* stops;  // negative for a marker
  const i64* samples;
  const i64* positions;
  i64 slot_count;
  // These start at the step's first entry.
  const u64* entry_keys;
  const i64* entry_stops;
  i64 count;      // of the negatives in a set
  i64 lane_bits;  // 2^lane_bits neighbouring threads share a slot, so that their stores coalesce
  i64* negatives;
  float* log_q;
  float* label_log_q;
  bool* accidental_hits;
};

struct Label {
  i64 place;   // -1 for a special id, and where there is no label
  i64 weight;  // 0 likewise
};

__device__ __forceinline__ Label find_label(const IdPools& pools, i64 id) {
  const i64 place = id < 0 ? -1 : pools.places[id];
  return Label{place, place < 0 ? 0 : pools.tickets[place + 1] - pools.tickets[place]};
}

__device__ __forceinline__ double log_of(i64 weight) { return log1p((double)(weight - 1)); }

// Returns the log of a label's share of its own weight and that of the `others`.
__device__ __forceinline__ float label_log_q(const IdPools& pools, const Label& label, i64 others) {
  return label.weight ? (float)(pools.log_weights[label.place] - log_of(label.weight + others)) : 0.0f;
}

// Returns the draw with this number, which is below `total`.
__device__ __forceinline__ i64 draw_ticket(u64 key, i64 number, i64 total) {
  const u64 fraction = below((u32)(key >> 32), (u32)total);
  return (i64)(((u64)draw((u32)key, (u32)number) * (u64)total + fraction) >> 32);
}

// Returns the place that holds a ticket. It is seldom searched for, and then only among the places of its run.
__device__ __forceinline__ i64 place_of(const IdPools& pools, i64 ticket) {
  const i32* guide = pools.guide + (ticket >> pools.guide_shift);
  if (guide[0] >= 0) return guide[0];
  const i64 last = guide[1] < 0 ? ~guide[1] : guide[1];
  return upper_bound(pools.tickets, ~guide[0], last + 1, ticket) - 1;
}

// A few neighbouring threads own one slot, and each of them owns some of its negatives.
__global__ void draw_position_negatives_kernel(IdPools pools, LabelSlots slots) {
  const i64 slot = thread_number() >> slots.lane_bits;
  const i64 lanes = 1LL << slots.lane_bits;
  const i64 lane = thread_number() & (lanes - 1);
  if (slot >= slots.slot_count) return;

  const Label label = find_label(pools, slots.labels[slot]);
  i64 first_ticket = 0, skipped = 0, total = 0;
  u64 key = 0;
  if (slots.labels[slot] >= 0) {
    const i64 sample = slots.samples[slot];
    const i64 stop = slots.stops[slot] < 0 ? slots.entry_stops[sample] : slots.stops[slot];
    first_ticket = pools.tickets[pools.pool_starts[stop]];
    skipped = label.place < stop ? label.weight : 0;
    total = pools.tickets[stop] - first_ticket - skipped;
    key = mix64(slots.entry_keys[sample] ^ (u64)slots.positions[slot]);
  }
  if (lane == 0) slots.label_log_q[slot] = label_log_q(pools, label, total);

  const i64 label_ticket = skipped ? pools.tickets[label.place] : 0;
  const double log_total = total ? log_of(total) : 0.0;
  for (i64 number = lane; number < slots.count; number += lanes) {
    i64 id = 0;
    float log_q = 0.0f;
    if (total) {
      const i64 ticket = first_ticket + draw_ticket(key, number, total);
      const i64 place = place_of(pools, ticket >= label_ticket ? ticket + skipped : ticket);
      id = pools.ids[place];
      log_q = (float)(pools.log_weights[place] - log_total);
    }
    slots.negatives[slot * slots.count + number] = id;
    slots.log_q[slot * slots.count + number] = log_q;
  }
}

// One thread owns one negative of the set that a batch shares. It draws from the only pool, up to `stop`.
__global__ void draw_shared_negatives_kernel(IdPools pools, LabelSlots slots, i64 stop) {
  const i64 number = thread_number();
  if (number >= slots.count) return;
  const i64 total = pools.tickets[stop];
  const i64 place = total ? place_of(pools, draw_ticket(slots.entry_keys[0], number, total)) : 0;
  slots.negatives[number] = total ? pools.ids[place] : 0;
  slots.log_q[number] = total ? (float)(pools.log_weights[place] - log_of(total)) : 0.0f;
}

// A few neighbouring threads own one slot, and each of them flags some of the shared negatives for it.
__global__ void flag_accidental_hits_kernel(IdPools pools, LabelSlots slots, i64 stop) {
  const i64 slot = thread_number() >> slots.lane_bits;
  const i64 lanes = 1LL << slots.lane_bits;
  const i64 lane = thread_number() & (lanes - 1);
  if (slot >= slots.slot_count) return;

  const i64 label_id = slots.labels[slot];
  if (lane == 0) {
    const Label label = find_label(pools, label_id);
    const i64 others = pools.tickets[stop] - (label.place < stop ? label.weight : 0);
    slots.label_log_q[slot] = label_log_q(pools, label, others);
  }

  const i64 own_stop = slots.stops[slot] < 0 ? stop : slots.stops[slot];
  for (i64 number = lane; number < slots.count; number += lanes) {
    const i64 id = slots.negatives[number];
    const i64 place = pools.places[id];
    const bool is_unusable = id == label_id || place >= own_stop || place < 0;
    slots.accidental_hits[slot * slots.count + number] = label_id >= 0 && is_unusable;
  }
}
