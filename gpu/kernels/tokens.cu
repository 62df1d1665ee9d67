// Gathers, masks and lays out a token input with its labels. One thread owns `kSlotsPerThread` output slots.
//
// With `keys` and `forced` (the step's part of what `seed_masks_kernel` wrote), labels are the hidden tokens.
// Without, they are the next tokens. `labels` is null where the input has no target.
template <class Id>
__global__ void gather_tokens_kernel(Spans step, Draws draws, const i32* __restrict__ stored,
                                     const u64* __restrict__ keys, const i32* __restrict__ forced,
                                     Id* __restrict__ ids, i64* __restrict__ labels) {
  for_each_slot(step, [&](const Slot& slot) {
    i32 id = kPad;
    i64 label = kIgnore;
    if (slot.real) {
      id = stored[slot.source];
      if (!keys) {
        if (labels) label = stored[slot.source + 1];
      } else if (is_drawn(draws, keys[slot.sample], slot.position, slot.source) ||
                 (i32)slot.position == forced[slot.sample]) {
        label = id;
        id = kMask;
      }
    }
    ids[slot.index] = id;
    if (labels) labels[slot.index] = label;
  });
}
