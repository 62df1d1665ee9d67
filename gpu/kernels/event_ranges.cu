// Lists a chunk's events, for histories that are not one slice of the store.
//
// Such a history has a range of events in each source table. The ranges are merged by time, and the events that became
// known too late are dropped. The store is in order of time, so merging by time is merging by event id.
//
// The counts, flags and widths below are written after a leading zero, so that their inclusive running totals, which
// `gpu/event_ranges.py` takes between the launches, are offsets.

// As `MergedRanges` in `eventbatch/backend/event_ranges.py`. A `row` below is one of the samples table.
struct MergedRanges {
  const i64* event_ids;      // [stored events], grouped by source and rising within each
  const i64* starts;         // [source_count, row_count]: where each range starts in `event_ids`
  const i64* stops;          // [source_count, row_count]
  const i64* known;          // [stored events]: when each became known, or null if none was late
  const i64* visible_until;  // [row_count]
  i64 source_count;
  i64 row_count;
};

// `range` is an index into `starts` and `stops`.
__device__ __forceinline__ i64 range_length(const MergedRanges& ranges, i64 range) {
  return ranges.stops[range] - ranges.starts[range];
}

// One thread owns one element of `counts` [entry_count + 1]. Thread t counts the events in the ranges of entry t - 1,
// late ones included.
__global__ void count_range_events_kernel(MergedRanges ranges, const i64* rows, i64 entry_count, i64* counts) {
  const i64 index = thread_number();
  if (index > entry_count) return;
  i64 count = 0;
  for (i64 source = 0; index != 0 && source < ranges.source_count; ++source) {
    count += range_length(ranges, source * ranges.row_count + rows[index - 1]);
  }
  counts[index] = count;
}

// One thread owns one event of the chunk's ranges, and writes it where a merge of its entry's ranges would put it. That
// is after the smaller events of every range, which a bisection of each counts, so no thread waits for another.
//
//   rows, totals   the chunk's entries, and the running total of the events in their ranges
//   merged         gets the events
//   flags          gets whether each was known in time, unless it is null
//   widths         gets each one's number of items, or 0 if it was late, unless it is null
__global__ void merge_ranges_kernel(MergedRanges ranges, const i64* rows, const i64* totals, i64 entry_count,
                                    const i64* item_offsets, i64* merged, i64* flags, i64* widths) {
  const i64 index = thread_number();
  const i64 origin = totals[0];
  if (index == 0 && flags) flags[0] = 0;
  if (index == 0 && widths) widths[0] = 0;
  if (index >= totals[entry_count] - origin) return;

  // Find the thread's entry, and then its event, with the entry's ranges laid end to end.
  const i64 entry = upper_bound(totals, 0, entry_count, origin + index) - 1;
  const i64 row = rows[entry];
  const i64 entry_start = totals[entry] - origin;
  i64 index_in_range = index - entry_start;
  i64 own_range = row;
  while (index_in_range >= range_length(ranges, own_range)) {
    index_in_range -= range_length(ranges, own_range);
    own_range += ranges.row_count;
  }
  const i64 event = ranges.event_ids[ranges.starts[own_range] + index_in_range];

  i64 destination = entry_start;
  for (i64 source = 0, range = row; source < ranges.source_count; ++source, range += ranges.row_count) {
    destination += range == own_range ? index_in_range
                                      : upper_bound(ranges.event_ids, ranges.starts[range], ranges.stops[range], event) -
                                            ranges.starts[range];
  }

  const bool is_known = !ranges.known || ranges.known[event] <= ranges.visible_until[row];
  merged[destination] = event;
  if (flags) flags[destination + 1] = is_known;
  if (widths) widths[destination + 1] = is_known ? item_offsets[event + 1] - item_offsets[event] : 0;
}

// One thread owns one merged event, and copies it to `listed_events` if it was known in time. Event dropout compacts
// its list with this kernel too.
// `flag_totals` and `width_totals` are the running totals of what `merge_ranges_kernel` wrote. The second may be null,
// and `listed_item_offsets` with it.
__global__ void drop_late_kernel(const i64* merged, i64 count, const i64* flag_totals, const i64* width_totals,
                                 i64* listed_events, i64* listed_item_offsets) {
  const i64 index = thread_number();
  if (index == 0 && listed_item_offsets) listed_item_offsets[0] = 0;
  if (index >= count) return;
  const bool is_late = flag_totals[index] == flag_totals[index + 1];
  if (is_late) return;
  listed_events[flag_totals[index]] = merged[index];
  if (listed_item_offsets) listed_item_offsets[flag_totals[index + 1]] = width_totals[index + 1];
}
