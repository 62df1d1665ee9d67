// Lists a chunk's events for histories that have event dropout or gap tokens. `gpu/thinning.py` launches these in order.
//
// Each entry's events lie end to end in the list, and `totals`, which starts at the chunk's first entry, is the running
// total of their numbers. As in `event_ranges.cu`, flags and widths are written after a leading zero.

struct ListedEvent {
  bool exists;   // false beyond the end of the list
  i64 row;       // of its sample, in the samples table
  i64 position;  // in its history
};

// Finds the event at this thread's index in the list.
__device__ __forceinline__ ListedEvent listed_event(const i64* rows, const i64* totals, i64 entry_count) {
  const i64 index_in_epoch = totals[0] + thread_number();
  if (index_in_epoch >= totals[entry_count]) return ListedEvent{false, 0, 0};
  const i64 entry = upper_bound(totals, 0, entry_count, index_in_epoch) - 1;
  return ListedEvent{true, rows[entry], index_in_epoch - totals[entry]};
}

// One thread owns one event of histories that are slices of the store, and writes its index in the store.
__global__ void list_slices_kernel(const i64* rows, const i64* totals, i64 entry_count, const i64* starts,
                                   i64* events) {
  const ListedEvent event = listed_event(rows, totals, entry_count);
  if (event.exists) events[thread_number()] = starts[event.row] + event.position;
}

// One thread owns one listed event, and flags whether it stays. `eventbatch/backend/dropout.py` defines the draw.
__global__ void flag_survivors_kernel(const i64* rows, const i64* totals, i64 entry_count, const u64* keys,
                                      const i64* spared, u64 threshold, i64* flags) {
  if (thread_number() == 0) flags[0] = 0;
  const ListedEvent event = listed_event(rows, totals, entry_count);
  if (!event.exists) return;
  const bool survives = mix64(keys[event.row] ^ (u64)event.position) >> 32 >= threshold;
  flags[thread_number() + 1] = survives || event.position == spared[event.row];
}

// One thread owns one listed event, and writes how many items it shows.
// Unless `times` is null, an event's first stored item is a gap token, which it shows only after at least `least_gap`.
__global__ void measure_events_kernel(const i64* rows, const i64* totals, i64 entry_count, const i64* events,
                                      const i64* item_offsets, const i64* times, i64 least_gap, i64* widths) {
  const i64 index = thread_number();
  if (index == 0) widths[0] = 0;
  const ListedEvent event = listed_event(rows, totals, entry_count);
  if (!event.exists) return;
  const i64 stored = events[index];
  const bool skips_gap_token = times && (event.position == 0 || times[stored] - times[events[index - 1]] < least_gap);
  widths[index + 1] = item_offsets[stored + 1] - item_offsets[stored] - skips_gap_token;
}
