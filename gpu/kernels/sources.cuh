// Gets an output's value for one slot, and stores it. `gpu/sources.py` fills the structs.
//
// `eventbatch/backend/sources.py` describes the kinds of source. Values move as raw bits of 1, 2, 4 or 8 bytes, so every
// dtype takes the same path.

// A launch's arguments may take 4 KiB, which limits the number of pointers that it can be given.
constexpr int kMostOutputs = 12;
constexpr int kMostTensors = 192;
static_assert(kMostTensors == kMostOutputs * kMostSteps);

enum SourceKind {
  // `Stored`, and then `Linked`. These four must come first. `ByTable` is read as `kLinkedPerEvent`.
  kPerEvent,
  kPerItem,
  kLinkedPerEvent,
  kLinkedPerItem,
  kVersioned,
  kElapsed,
  // `Counted`.
  kIsReal,
  kPosition,
  kEventOrdinal,
  kIndexInEvent,
  kSampleIndex
};

// The values of `Elapsed.form`.
enum ElapsedForm { kPresent, kExact, kIds, kFloat, kSin, kCos };

// An `Output` and its source, with room for the members of every kind. An array of these is uploaded once an epoch.
struct Source {
  i64 kind;
  // From `Output`.
  i64 output_bytes;  // of one value
  i64 fill;
  i64 marker_fill;
  i64 is_next;
  // The values of `Stored`, `Linked` or `Versioned`, or the float64 cuts of `Elapsed`.
  const void* data;
  i64 data_bytes;  // of one value
  i64 depth;       // for `Stored` and `Linked`: the number of values in a row
  i64 count;       // for all but `Stored`: the length of `data`
  // The `rows` of `Linked`, or the `positions` of `ByTable`.
  const void* rows;
  i64 row_bytes;
  // From `Versioned`.
  const i64* starts;
  const i64* stops;
  // For `Versioned`, when each version became known. For `Elapsed`, each event's time.
  const i64* times;
  // From `Elapsed`.
  const i64* cutoffs;  // null for a gap
  i64 form;
  i64 period;
  i64 first;  // also that of `ByTable`
  i64 absent;
  // From its `Curve`.
  i64 soft_log;
  i64 log;
  double unit;
  double mean;
  double scale;
  double clip;
};

// The outputs that one launch fills.
struct Outputs {
  const Source* sources;  // [count]
  i64 count;
  void* tensors[kMostTensors];  // [kMostOutputs, kMostSteps]
};

// Returns the tensor of output `n` in this block's step.
__device__ __forceinline__ void* tensor_of(const Outputs& outputs, int n) {
  return outputs.tensors[n * kMostSteps + blockIdx.y];
}

// The value is zero-extended, so an output may be wider than its source only if no value is negative.
__device__ __forceinline__ u64 load_bits(const void* array, i64 bytes, i64 index) {
  if (bytes == 8) return ((const u64*)array)[index];
  if (bytes == 4) return ((const u32*)array)[index];
  if (bytes == 2) return ((const u16*)array)[index];
  return ((const u8*)array)[index];
}

__device__ __forceinline__ void store_bits(void* array, i64 bytes, i64 index, u64 bits) {
  if (bytes == 8) ((u64*)array)[index] = bits;
  else if (bytes == 4) ((u32*)array)[index] = (u32)bits;
  else if (bytes == 2) ((u16*)array)[index] = (u16)bits;
  else ((u8*)array)[index] = (u8)bits;
}

// Copies a row of stored values to row `index` of the tensor. If `row` is negative, it writes `fill` there instead.
__device__ __forceinline__ void copy_row(const Source& source, i64 row, u64 fill, void* tensor, i64 index) {
  for (i64 column = 0; column < source.depth; ++column) {
    const u64 bits = row < 0 ? fill : load_bits(source.data, source.data_bytes, row * source.depth + column);
    store_bits(tensor, source.output_bytes, index * source.depth + column, bits);
  }
}

// Returns the row of `data` that an event shares with others, or that one of its items does.
// The last row of a `ByTable` is the missing value, for the events of the tables that lack the field.
__device__ __forceinline__ i64 linked_row(const Source& source, i64 event, const Element& element) {
  const i64 row = (i64)load_bits(source.rows, source.row_bytes, event) - source.first;
  if (source.kind == kLinkedPerItem) return row + element.index_in_event;
  return row < 0 || row >= source.count ? source.count - 1 : row;
}

// Returns an event's age at the cut-off or, with no `cutoffs`, the gap since the event before it.
// The result is -1 for the age of an undated event, and for the gap of the oldest.
__device__ __forceinline__ i64 time_delta_at(const Source& source, const Sequences& sequences, const History& history,
                                             i32 ordinal) {
  const i64 time = source.times[event_at(sequences, history, ordinal)];
  if (source.cutoffs) return time == kUndated ? -1 : source.cutoffs[history.row] - time;

  const i32 earlier = sequences.is_descending ? ordinal + 1 : ordinal - 1;
  if (earlier < 0 || earlier >= history.event_count) return -1;
  return time - source.times[event_at(sequences, history, earlier)];
}

// Returns the id of the bucket that a time delta falls into. A value on a cut goes up.
__device__ __forceinline__ u64 bucket_id(const Source& source, i64 time_delta) {
  if (time_delta < 0) return source.absent;
  return source.first + upper_bound((const double*)source.data, 0, source.count, (double)time_delta / source.unit);
}

// Returns the bits of a time delta in the source's form.
__device__ __forceinline__ u64 encode_time_delta(const Source& source, i64 time_delta) {
  if (source.form == kIds) return bucket_id(source, time_delta);
  if (time_delta < 0) return 0;
  if (source.form == kPresent) return 1;
  if (source.form == kExact) return time_delta;

  if (source.form != kFloat) {
    // Unlike `sin` and `cos`, these have no slow path for large arguments, which would need local memory.
    const double half_turns = 2 * ((double)(time_delta % source.period) / (double)source.period);
    const double wave = source.form == kSin ? sinpi(half_turns) : cospi(half_turns);
    return __float_as_uint((float)wave);
  }

  double value = (double)time_delta / source.unit;
  if (source.soft_log) value = 8 * log1p(value / 8);
  if (source.log) value = log1p(value);
  value = (value - source.mean) / source.scale;
  return __float_as_uint((float)fmin(fmax(value, -source.clip), source.clip));
}

// Returns the bits of an event's latest version that the sample can see.
// If it can see none, they are those of the last element of `data`, which stands for a missing value.
__device__ __forceinline__ u64 version_at(const Source& source, const Sequences& sequences, const History& history,
                                          i32 ordinal) {
  const i64 event = event_at(sequences, history, ordinal);
  const i64 start = source.starts[event];
  const i64 visible_stop = upper_bound(source.times, start, source.stops[event], sequences.visible_until[history.row]);
  const i64 version = (visible_stop > start ? visible_stop : source.count) - 1;
  return load_bits(source.data, source.data_bytes, version);
}

// Writes the source's value for one element to `tensor[index]`.
// Without `kTimed`, the source may be neither `kVersioned` nor `kElapsed`, and their code is left out.
template <bool kTimed>
__device__ __forceinline__ void write_output(const Source& source, const Sequences& sequences, const History& history,
                                             const Element& element, void* tensor, i64 index) {
  const i32 ordinal = element.ordinal + (i32)source.is_next;
  const bool is_real = element.kind != kPadding;
  const bool has_event = element.kind == kItem && ordinal < history.event_count;
  u64 bits = element.kind == kMarker ? source.marker_fill : source.fill;

  if (source.kind <= kLinkedPerItem) {
    i64 row = -1;
    if (has_event) row = source.kind == kPerItem ? element.stored_index : event_at(sequences, history, ordinal);
    if (has_event && source.kind > kPerItem) row = linked_row(source, row, element);
    copy_row(source, row, bits, tensor, index);
    return;
  }

  if (source.kind == kIsReal) {
    bits = is_real;
  } else if (source.kind == kPosition && is_real) {
    bits = element.position;
  } else if (source.kind == kSampleIndex && is_real) {
    bits = history.sample;
  } else if (source.kind == kEventOrdinal && has_event) {
    bits = ordinal;
  } else if (source.kind == kIndexInEvent && has_event) {
    bits = element.index_in_event;
  } else if (kTimed && has_event) {
    if (source.kind == kVersioned) bits = version_at(source, sequences, history, ordinal);
    else bits = encode_time_delta(source, time_delta_at(source, sequences, history, ordinal));
  }
  store_bits(tensor, source.output_bytes, index, bits);
}
