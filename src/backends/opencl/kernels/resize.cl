// One axis of a resize: [outer][y.input][channels] to [outer][y.output][channels], with `depth` taps for each position.
KERNEL {
  global const struct Parameters* p = PARAMETERS;
  const int2 quad = own_quad(p->channels);
  if (quad.x >= p->rows) return;
  const int count = p->channels - quad.y;
  const int first = quad.x % p->y.output * p->depth;
  const int outer = quad.x / p->y.output * p->y.input;
  global const int* sources = (global const int*)(constants + p->table) + first;
  global const float* weights = (global const float*)(constants + p->weights.offset) + first;
  float4 total = 0;
  for (int tap = 0; tap < p->depth; ++tap) {
    const float4 x = load(MEMORY, p->input, (outer + sources[tap]) * p->channels + quad.y, 1, count);
    total = p->depth == 1 ? x : tap == 0 ? x * weights[0] : total + x * weights[tap];
  }
  finish(MEMORY, p, quad.x, quad.y, count, total);
}
