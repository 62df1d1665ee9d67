// One thread owns one sample of every column.
__global__ void gather_samples_kernel(const i64* rows, i64 samples, Outputs outputs) {
  const i64 sample = thread_number();
  if (sample >= samples) return;
  for (int n = 0; n < outputs.count; ++n) copy_row(outputs.sources[n], rows[sample], 0, outputs.targets[n], sample);
}
