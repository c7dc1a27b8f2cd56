// [rows][depth][channels] to [rows][channels], in the order of base/math.h: `slices` interleaved columns, each in runs.
KERNEL {
  global const struct Parameters* p = PARAMETERS;
  const int channels = p->channels, depth = p->depth, slices = p->slices, mode = p->mode;
  const int2 quad = own_quad(channels);
  if (quad.x >= p->rows) return;
  const struct Place input = p->input;
  const int count = channels - quad.y;
  float4 total = neutral(mode);
  for (int slice = 0; slice < slices; ++slice) {
    float4 column = neutral(mode);
    for (int start = slice; start < depth; start += SUM_RUN * slices) {
      float4 part = neutral(mode);
      for (int i = start; i < min(depth, start + SUM_RUN * slices); i += slices)
        part = combine(mode, part, load(MEMORY, input, (quad.x * depth + i) * channels + quad.y, 1, count));
      column = combine(mode, column, part);
    }
    total = combine(mode, total, column);
  }
  finish(MEMORY, p, quad.x, quad.y, count, total);
}
