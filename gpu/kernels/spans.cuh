// One step of a `Placement`: which sample owns each output slot, whatever the layout.

constexpr int kSlotsPerThread = 4;

struct Spans {
  // The step's part of the epoch's plan.
  const i64* rows;
  const i64* totals;
  const i64* spans;
  i64 samples;
  i64 slots;
  i64 pad_left;
  // Outputs. Those that the layout does not want are null.
  bool* valid;
  i64* lengths;
  i64* offsets;
  i32* cu_seqlens;
  i64* position_ids;
  i64* segment_ids;
};

struct Slot {
  i64 index;   // in the flat output
  i32 sample;  // in the step
  i64 row;     // in the samples table
  bool real;
  u32 position;  // in the history, if real
};

// Thread t writes element t of the outputs that have one element for each sample, or for each edge between two.
__device__ __forceinline__ void describe_sample(const Spans& step) {
  const i64 t = thread_number();
  if (t > step.samples) return;
  if (step.offsets) step.offsets[t] = step.spans[t] - step.spans[0];
  if (step.cu_seqlens) step.cu_seqlens[t] = (i32)(step.totals[t] - step.totals[0]);
  if (step.lengths && t < step.samples) step.lengths[t] = step.totals[t + 1] - step.totals[t];
}

// The last sample whose span starts at or before the slot: earlier ones may be empty. Where all spans are equal, as in
// a padded batch, the first guess is right, which spares a chain of dependent loads.
__device__ __forceinline__ i32 owner_of(const Spans& step, u32 index) {
  const u32 last = (u32)step.samples - 1, mean = (u32)step.slots / (u32)step.samples;
  const u32 quotient = mean ? index / mean : last, guess = quotient < last ? quotient : last;
  const i64 slot = step.spans[0] + index;
  if (slot < step.spans[guess]) return (i32)end_of(step.spans, 1, guess, slot) - 1;
  return slot < step.spans[guess + 1] ? guess : (i32)end_of(step.spans, guess + 2, step.samples, slot) - 1;
}

// Calls `write` for each of this thread's slots. They lie a block's width apart, so a warp's stores coalesce,
// and a long history is spread over many warps.
template <class Write>
__device__ __forceinline__ void for_each_slot(const Spans& step, Write write) {
  describe_sample(step);
  const i64 base = step.spans[0];
  i64 index = (i64)blockIdx.x * blockDim.x * kSlotsPerThread + threadIdx.x;
  i64 span_end = 0, first = 0, length = 0, row = 0;
  i32 sample = 0;
  for (int turn = 0; turn < kSlotsPerThread && index < step.slots; ++turn, index += blockDim.x) {
    if (index >= span_end) {
      sample = owner_of(step, (u32)index);
      span_end = step.spans[sample + 1] - base;
      length = step.totals[sample + 1] - step.totals[sample];
      first = step.pad_left ? span_end - length : step.spans[sample] - base;
      row = step.rows[sample];
    }
    const i64 position = index - first;
    const bool real = position >= 0 && position < length;
    if (step.valid) step.valid[index] = real;
    if (step.position_ids) step.position_ids[index] = real ? position : 0;
    if (step.segment_ids) step.segment_ids[index] = real ? sample + 1 : 0;
    write(Slot{index, sample, row, real, (u32)position});
  }
}
