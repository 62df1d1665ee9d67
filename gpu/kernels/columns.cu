// Copies many columns in one launch. Values move as bits, so every dtype takes the same path.

constexpr int kMostColumns = 32;

struct Columns {
  i64 count;
  const void* sources[kMostColumns];
  i64 source_bytes[kMostColumns];
  i64 target_bytes[kMostColumns];
  void* targets[kMostColumns];
};

// A wider target is zero-extended. Only ids are widened, and they are never negative.
__device__ __forceinline__ u64 load_bits(const void* column, i64 bytes, i64 index) {
  if (bytes == 8) return ((const u64*)column)[index];
  if (bytes == 4) return ((const u32*)column)[index];
  if (bytes == 2) return ((const u16*)column)[index];
  return ((const u8*)column)[index];
}

__device__ __forceinline__ void store_bits(void* column, i64 bytes, i64 index, u64 bits) {
  if (bytes == 8) ((u64*)column)[index] = bits;
  else if (bytes == 4) ((u32*)column)[index] = (u32)bits;
  else if (bytes == 2) ((u16*)column)[index] = (u16)bits;
  else ((u8*)column)[index] = (u8)bits;
}

__device__ __forceinline__ void copy_row(const Columns& columns, bool real, i64 source, i64 target) {
  for (int c = 0; c < columns.count; ++c) {
    const u64 bits = real ? load_bits(columns.sources[c], columns.source_bytes[c], source) : 0;
    store_bits(columns.targets[c], columns.target_bytes[c], target, bits);
  }
}

// One thread owns `kSlotsPerThread` output slots of every column. Padding is all zero bits.
__global__ void gather_events_kernel(Spans step, Columns columns) {
  for_each_slot(step, [&](const Slot& slot) { copy_row(columns, slot.real, slot.source, slot.index); });
}

// One thread owns one sample of every column.
__global__ void gather_samples_kernel(const i64* rows, i64 samples, Columns columns) {
  const i64 sample = thread_number();
  if (sample < samples) copy_row(columns, true, rows[sample], sample);
}
