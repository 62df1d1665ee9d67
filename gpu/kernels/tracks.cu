// Gathers, masks and lays out a track.

struct Tokens {
  // The stored id -1 - n stands for the value of `computed[n]`.
  const i32* stored;
  const Source* computed;
  i64 id_bytes;
  i64 fill;
  // The step's part of what `seed_masks_kernel` wrote. Without them, labels are the next tokens.
  const u64* keys;
  const i32* forced;
  // Outputs, each null if it is not wanted.
  void* ids;
  i64* labels;
  bool* changed;
};

// The step's slots of events, for a track that says which pieces each of them has. With no `spans` it does not.
struct Grouping {
  const i64* spans;
  i64 slots;
  i64 pad_left;
  i64* lengths;
  i64* offsets;
  i32* cu_seqlens;
};

template <bool kTimed>
__device__ __forceinline__ i32 id_at(const Tokens& tokens, const Streams& streams, const History& history,
                                     const Place& place) {
  if (place.kind == kMarker) return streams.markers[place.source];
  const i32 id = tokens.stored[place.source];
  if (!kTimed || id >= 0) return id;
  const Source& source = tokens.computed[-1 - id];
  if (source.kind == kVersioned) return (i32)version_at(source, streams, history, place.ordinal);
  return (i32)id_of_duration(source, duration_at(source, streams, history, place.ordinal));
}

template <bool kTimed>
__device__ __forceinline__ void write_token(const Tokens& tokens, const Masking& masking, const Streams& streams,
                                            const History& history, const Place& place, i64 index) {
  const i32 id = place.kind == kPadding ? (i32)tokens.fill : id_at<kTimed>(tokens, streams, history, place);
  i32 shown = id;
  i64 label = kIgnore;
  if (place.kind != kPadding && tokens.keys) {
    const u64 key = tokens.keys[history.sample];
    const Fate fate = (i32)place.position == tokens.forced[history.sample] ? kToMask : fate_of(masking, key, place);
    if (is_supervised(masking, fate)) label = id;
    shown = replacement(masking, key, place, fate, id);
  } else if (place.kind != kPadding && tokens.labels) {
    label = id_at<kTimed>(tokens, streams, history, place_at(streams, history, place.position + 1));
  }
  store_bits(tokens.ids, tokens.id_bytes, index, (u64)(i64)shown);
  if (tokens.labels) tokens.labels[index] = label;
  if (tokens.changed) tokens.changed[index] = shown != id;
}

// Thread t writes what describes slot t of the events, or the edge after the last.
__device__ __forceinline__ void describe_event(const Grouping& events, const Spans& step, const Streams& streams) {
  const i64 t = thread_number();
  if (t > events.slots) return;
  i64 offset = step.totals[step.samples] - step.totals[0];
  if (t < events.slots) {
    const i32 sample = (i32)end_of(events.spans, 0, step.samples, events.spans[0] + t) - 1;
    const History history = history_of(streams, step.rows[sample], sample);
    const i64 first = events.pad_left ? events.spans[sample + 1] - history.count : events.spans[sample];
    const i64 ordinal = events.spans[0] + t - first;
    const i32 before = pieces_before(streams, history, (i32)clamped(ordinal, 0, history.count));
    const i32 after = pieces_before(streams, history, (i32)clamped(ordinal + 1, 0, history.count));
    if (events.lengths) events.lengths[t] = after - before;
    offset = step.totals[sample] - step.totals[0] + before;
  }
  if (events.offsets) events.offsets[t] = offset;
  if (events.cu_seqlens) events.cu_seqlens[t] = (i32)offset;
}

template <bool kTimed>
__device__ __forceinline__ void gather_track(const Spans& step, const Streams& streams, const Tokens& tokens,
                                             const Masking& masking, const Outputs& outputs, const Grouping& events) {
  if (events.spans) describe_event(events, step, streams);
  History history{0, -1, 0, 0, 0};
  for_each_slot(step, [&](const Slot& slot) {
    if (slot.real && slot.sample != history.sample) history = history_of(streams, slot.row, slot.sample);
    const u32 row_width = (u32)streams.row_width;
    const Place place = !slot.real  ? Place{kPadding, 0, 0, 0, 0}
                        : row_width ? in_event(streams, history, slot.position / row_width, slot.position % row_width)
                                    : place_at(streams, history, slot.position);
    if (tokens.ids) write_token<kTimed>(tokens, masking, streams, history, place, slot.index);
    for (int n = 0; n < outputs.count; ++n) {
      write_output<kTimed>(outputs.sources[n], streams, history, place, outputs.targets[n], slot.index);
    }
  });
}

// One thread owns `kSlotsPerThread` slots of every output.
__global__ void gather_track_kernel(Spans step, Streams streams, Tokens tokens, Masking masking, Outputs outputs,
                                    Grouping events) {
  gather_track<false>(step, streams, tokens, masking, outputs, events);
}

// The same, for a track with durations or versions. Their code takes registers, and so lets fewer warps run at once.
__global__ void gather_timed_track_kernel(Spans step, Streams streams, Tokens tokens, Masking masking, Outputs outputs,
                                          Grouping events) {
  gather_track<true>(step, streams, tokens, masking, outputs, events);
}
