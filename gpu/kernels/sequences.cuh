// Finds what stands at a position of a sample's sequence. `gpu/sequences.py` fills the struct.
//
// A sample's history is a list of events, and each event has some items: its tokens, the values of a list, or just
// itself. The sequence is those items in order, with markers around and between the events:
//
//   head | items of event 0 | separator | items of event 1 | ... | tail
//        |<------------------------- body ---------------------->|
//
// No sequence is ever stored. A thread works out the one element that it needs from the events' offsets.

struct Sequences {
  // From `EventRanges` in `eventbatch/backend/event_ranges.py`. Each has an element for each row of the samples table.
  const i64* starts;  // null if the events are listed
  const i64* counts;
  const i64* trims;          // null if no tokens are cut off
  const i64* visible_until;  // null if nothing depends on it
  // Where `event_ranges.cu` or `thinning.cu` lists each chunk's events, these take the place of `starts`.
  const i64* event_totals;         // [chunk's entries + 1]: the running total of the entries' events
  const i64* listed_events;        // [chunk's events]
  const i64* listed_item_offsets;  // [chunk's events + 1], or null as `item_offsets` is
  // From `EventItems` and `OutputGroup` in `eventbatch/backend/output_groups.py`.
  const i64* item_offsets;  // [stored events + 1], or null if each event has `width` items
  i64 width;
  i64 row_width;     // if not 0, each event takes this many slots
  i64 trims_front;   // whether an event that is too long loses its first tokens, and not its last
  i64 finds_events;  // whether any output depends on which event an item belongs to
  i64 is_descending;
  i64 has_gap_tokens;  // whether each event's first stored item is one, which `listed_item_offsets` may leave out
  // From `Markers`.
  const i32* marker_ids;  // those of the head, the separator and the tail, end to end
  i64 head_length;
  i64 separator_length;
  i64 tail_length;
  i64 separator_trails;  // whether the last event has a separator too
};

// One sample's events. An event's ordinal is its index among them.
struct History {
  i64 row;     // in the samples table
  i64 entry;   // in the chunk
  i32 sample;  // in the step
  i32 event_count;
  i64 start;  // of its events in the store, or in `listed_events`
  i32 trim;   // the number of tokens to cut off, which is 0 unless there is just one event
};

enum ElementKind { kPadding, kMarker, kItem };

// What a slot shows. `ordinal` and `index_in_event` are 0 unless `finds_events` is set.
struct Element {
  i32 kind;
  u32 position;  // in the sequence
  i32 ordinal;   // of its event
  i32 index_in_event;
  i64 stored_index;  // among the stored items, or for a marker in `marker_ids`
};

__device__ __forceinline__ History history_of(const Sequences& sequences, i64 row, i64 entry, i32 sample) {
  const i64* event_totals = sequences.event_totals;
  const i64 start = sequences.starts ? sequences.starts[row] : event_totals[entry] - event_totals[0];
  const i32 event_count = (i32)sequences.counts[row];
  const i32 trim = sequences.trims ? (i32)sequences.trims[row] : 0;
  return History{row, entry, sample, event_count, start, trim};
}

__device__ __forceinline__ History history_of(const Sequences& sequences, const Step& step, u32 sample) {
  return history_of(sequences, step.rows[sample], step.first_entry + sample, (i32)sample);
}

// Returns the index in the store of the history's event with this ordinal.
__device__ __forceinline__ i64 event_at(const Sequences& sequences, const History& history, i32 ordinal) {
  return sequences.starts ? history.start + ordinal : sequences.listed_events[history.start + ordinal];
}

// Returns the index in the store of an event's first item.
__device__ __forceinline__ i64 first_item(const Sequences& sequences, i64 event) {
  return sequences.item_offsets ? sequences.item_offsets[event] : event * sequences.width;
}

// Returns how many stored items are cut off before the history's first one.
__device__ __forceinline__ i64 front_trim(const Sequences& sequences, const History& history) {
  return sequences.trims_front ? history.trim : 0;
}

// Returns the number of items in the history's first `ordinal` events.
__device__ __forceinline__ i32 items_before(const Sequences& sequences, const History& history, i32 ordinal) {
  if (!ordinal) return 0;
  const i64* offsets = sequences.starts ? sequences.item_offsets : sequences.listed_item_offsets;
  const i64 stored = offsets ? offsets[history.start + ordinal] - offsets[history.start] : ordinal * sequences.width;
  return (i32)(stored - history.trim);
}

// Returns the length of the sequence without its head and tail.
__device__ __forceinline__ i32 body_length(const Sequences& sequences, const History& history) {
  const bool last_event_lacks_separator = history.event_count && !sequences.separator_trails;
  const i32 separators = history.event_count - last_event_lacks_separator;
  return items_before(sequences, history, history.event_count) + separators * (i32)sequences.separator_length;
}

// Returns the ordinal of the event that a position of the body belongs to, as an item or as its separator. That is the
// last event that starts at or before the position: earlier ones may start there too, and be empty.
__device__ __forceinline__ i32 find_event(const Sequences& sequences, const History& history, i32 body_position) {
  const i32 separator_length = (i32)sequences.separator_length;
  if (!sequences.item_offsets) return (i32)((u32)body_position / (u32)(sequences.width + separator_length));
  i32 low = 0;
  i32 high = history.event_count;
  while (high - low > 1) {
    const i32 middle = low + (high - low) / 2;
    const i32 event_start = items_before(sequences, history, middle) + middle * separator_length;
    if (event_start <= body_position) low = middle;
    else high = middle;
  }
  return low;
}

// Returns an element of one event. After the event's items comes its separator, or with `row_width` its padding.
__device__ __forceinline__ Element element_in_event(const Sequences& sequences, const History& history, i32 ordinal,
                                                    i32 index_in_event) {
  const i32 earlier_items = items_before(sequences, history, ordinal);
  const i32 item_count = items_before(sequences, history, ordinal + 1) - earlier_items;
  const i64 event_start = sequences.head_length + earlier_items + ordinal * sequences.separator_length;
  const u32 position = (u32)(event_start + index_in_event);
  if (index_in_event >= item_count) {
    const i32 kind = sequences.row_width ? kPadding : kMarker;
    return Element{kind, position, ordinal, 0, sequences.head_length + index_in_event - item_count};
  }
  const i64 event = event_at(sequences, history, ordinal);
  // Counting back from the event's end passes over a gap token that is not shown.
  const i64 first = sequences.has_gap_tokens ? sequences.item_offsets[event + 1] - item_count - history.trim
                                             : first_item(sequences, event);
  return Element{kItem, position, ordinal, index_in_event, first + front_trim(sequences, history) + index_in_event};
}

// Returns the element at a position of the history's sequence.
__device__ __forceinline__ Element element_at(const Sequences& sequences, const History& history, u32 position) {
  const i32 body_position = (i32)position - (i32)sequences.head_length;
  if (body_position < 0) return Element{kMarker, position, 0, 0, position};

  if (sequences.tail_length) {
    const i32 tail_position = body_position - body_length(sequences, history);
    if (tail_position >= 0) {
      return Element{kMarker, position, 0, 0, sequences.head_length + sequences.separator_length + tail_position};
    }
  }

  if (!sequences.finds_events) {
    // The body is one slice of the stored items, so no search is needed.
    const i64 skipped = front_trim(sequences, history);
    return Element{kItem, position, 0, 0, first_item(sequences, history.start) + skipped + body_position};
  }

  const i32 ordinal = find_event(sequences, history, body_position);
  const i32 earlier_items = items_before(sequences, history, ordinal);
  const i32 index_in_event = body_position - earlier_items - ordinal * (i32)sequences.separator_length;
  return element_in_event(sequences, history, ordinal, index_in_event);
}
