// Baseline JPEG decoding in three steps: where each block begins, its samples, and the pixels.

#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/params/jpeg.hpp"

namespace anyfer::cuda {

/// One block of threads for each image, with a thread for each span. backends/jpeg/scan.hpp has the method.
ANYFER_KERNEL(jpeg::kMaxSpans) jpeg_marks(JpegJob* jobs) {
  JpegJob& job = jobs[blockIdx.y];
  SpanScratch& scratch = *shared<SpanScratch>();
  const int own = threadIdx.x;
  for (int i = own; i < sizeof scratch.header / sizeof(int4); i += jpeg::kMaxSpans)
    reinterpret_cast<int4*>(&scratch.header)[i] = reinterpret_cast<const int4*>(job.header)[i];
  const bool has_span = own < job.span_count;
  // Spare threads get an empty span that starts a segment.
  const jpeg::Span span = has_span ? job.spans[own] : jpeg::Span{.segment = {.first_span = own}};
  const int predecessors = own - span.segment.first_span;
  const int most_rounds = jpeg::most_rounds(job.spans[job.span_count - 1].end_bit);
  __syncthreads();

  jpeg::Position entry{span.first_bit, 0, 0};
  bool is_stale = true;
  for (int round = 0; __syncthreads_or(is_stale); ++round) {
    if (round == most_rounds) {
      if (own == 0) job.lacks_marks = 1;
      return;
    }
    if (is_stale) {
      const jpeg::Walk walk = jpeg::walk(scratch.header, job.words, span, entry);
      scratch.exits[own] = walk.exit;
      scratch.tallies[own] = walk.tally;
    }
    __syncthreads();
    is_stale = predecessors > 0 && scratch.exits[own - 1] != entry;
    if (is_stale) entry = scratch.exits[own - 1];
  }

  for (int distance = 1; distance < jpeg::kMaxSpans; distance *= 2) {
    const jpeg::Tally earlier = distance <= predecessors ? scratch.tallies[own - distance] : jpeg::Tally{};
    __syncthreads();
    scratch.tallies[own] = scratch.tallies[own] + earlier;
    __syncthreads();
  }
  const jpeg::Tally before = predecessors > 0 ? scratch.tallies[own - 1] : jpeg::Tally{};
  if (jpeg::lacks_blocks(span, jpeg::walk(scratch.header, job.words, span, entry, before, job.marks).tally))
    job.lacks_marks = 1;
}

ANYFER_KERNEL(kJpegBlockThreads) jpeg_blocks(JpegJob* jobs) {
  JpegJob& job = jobs[blockIdx.y];
  const int index = thread_number();
  if (job.lacks_marks || index >= job.header->geometry.blocks()) return;
  if (!jpeg::decode_block(*job.header, job.words, job.marks, index, job.blocks[index])) job.lacks_blocks = 1;
}

ANYFER_KERNEL(kJpegPixelThreads) jpeg_pixels(JpegJob* jobs) {
  const JpegJob& job = jobs[blockIdx.y];
  const jpeg::Geometry geometry = job.header->geometry;
  const int index = thread_number();
  if (job.lacks_marks || job.lacks_blocks || index >= geometry.width * geometry.height) return;
  jpeg::write_pixel(geometry, job.blocks, index, job.pixels);
}

}  // namespace anyfer::cuda
