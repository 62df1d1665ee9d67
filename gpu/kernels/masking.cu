// Which tokens a masked target hides.

struct Draws {
  // For each stored token; null where that draw's rate is zero.
  const u16* places;
  const u16* fields;
  u64 token_threshold;
  u64 event_threshold;
  u64 field_threshold;
};

__device__ __forceinline__ bool is_drawn(const Draws& draws, u64 key, u32 position, i64 source) {
  bool drawn = draw((u32)key, position, draws.token_threshold);
  // An event is known by the position of its first token.
  if (draws.places) drawn |= draw((u32)(key >> 32), position - draws.places[source], draws.event_threshold);
  if (draws.fields) drawn |= draw((u32)mix64(key), draws.fields[source], draws.field_threshold);
  return drawn;
}

// Runs once an epoch. One thread owns one entry of the plan: it derives the entry's key and, if no draw hides
// any of its tokens, the position to hide all the same (otherwise -1). The scan stops at the first hit.
__global__ void seed_masks_kernel(Draws draws, const i64* rows, const i64* totals, const i64* starts,
                                  const u64* sample_keys, u64 mask_key, i64 entries, u64* keys, i32* forced) {
  const i64 entry = thread_number();
  if (entry >= entries) return;
  const i64 row = rows[entry], start = starts[row];
  const u32 length = (u32)(totals[entry + 1] - totals[entry]);
  const u64 key = mix64(sample_keys[row] ^ mask_key);
  u32 position = 0;
  while (position < length && !is_drawn(draws, key, position, start + position)) ++position;
  keys[entry] = key;
  forced[entry] = position < length ? -1 : (i32)((mix64(key) >> 32) * length >> 32);
}
