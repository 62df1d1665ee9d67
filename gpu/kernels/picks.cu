// Lists the events of histories that pass through a sieve.

struct Sieve {
  const i64* members;
  const i64* lows;
  const i64* highs;
  const i64* known;  // null if no event is late
  i64 lanes;
  i64 lane_stride;
};

// One thread owns one sample of the step. It merges its lanes, with a cursor for each in `cursors`, and writes
// each event and, where events differ in size, the number of pieces up to its end.
__global__ void pick_events_kernel(Sieve sieve, const i64* rows, const i64* event_totals, const i64* horizons,
                                   const i64* edges, i64 samples, i64* cursors, i64* picked, i64* picked_before) {
  const i64 sample = thread_number();
  if (sample >= samples) return;
  const i64 row = rows[sample], stop = event_totals[sample + 1] - event_totals[0];
  for (i64 lane = 0; lane < sieve.lanes; ++lane) {
    cursors[lane * samples + sample] = sieve.lows[lane * sieve.lane_stride + row];
  }
  i64 pieces = 0;
  for (i64 index = event_totals[sample] - event_totals[0]; index < stop;) {
    i64 event = -1, nearest = 0;
    for (i64 lane = 0; lane < sieve.lanes; ++lane) {
      const i64 cursor = cursors[lane * samples + sample];
      if (cursor < sieve.highs[lane * sieve.lane_stride + row] && (event < 0 || sieve.members[cursor] < event)) {
        event = sieve.members[cursor];
        nearest = lane;
      }
    }
    ++cursors[nearest * samples + sample];
    if (sieve.known && sieve.known[event] > horizons[row]) continue;
    if (edges) picked_before[index] = pieces += edges[event + 1] - edges[event];
    picked[index++] = event;
  }
}
