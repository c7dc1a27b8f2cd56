// Pools and depthwise convolutions. Weights are [tap][channel]. Integer sums are short enough to be exact as floats.
KERNEL {
  global const struct Parameters* p = PARAMETERS;
  const int channels = p->channels;
  const int2 quad = own_quad(channels);
  if (quad.x >= p->rows) return;
  const struct WindowAxis y = p->y, x = p->x;
  const struct Place input = p->input, weights = p->weights;
  const int mode = p->mode;
  const int count = channels - quad.y;
  const int line = quad.x / x.output;
  const int top = line % y.output * y.stride - y.pad;
  const int left = quad.x % x.output * x.stride - x.pad;
  const int image = line / y.output * y.input;
  float4 total = neutral(mode);
  for (int i = 0; i < y.taps; ++i) {
    const int row = top + i * y.dilation;
    if (row < 0 || row >= y.input) continue;
    for (int j = 0; j < x.taps; ++j) {
      const int column = left + j * x.dilation;
      if (column < 0 || column >= x.input) continue;
      const float4 data = load(MEMORY, input, ((image + row) * x.input + column) * channels + quad.y, 1, count);
      if (mode == kWeightedSum) {
        total += data * load(MEMORY, weights, (i * x.taps + j) * channels + quad.y, 1, count);
      } else {
        total = combine(mode, total, data);
      }
    }
  }
  if (p->table >= 0) total = add_integer_bias(constants, p, quad.y, convert_int4(total));
  finish(MEMORY, p, quad.x, quad.y, count, total);
}
