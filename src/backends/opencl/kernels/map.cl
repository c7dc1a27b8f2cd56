// From one strided view to another, through the epilogue: elementwise operators, and all that only rearrange.
KERNEL {
  global const struct Parameters* p = PARAMETERS;
  const int2 quad = own_quad(p->channels);
  if (quad.x >= p->rows) return;
  const int count = p->channels - quad.y;
  const int2 steps = (int2)(p->strides[0][0], p->strides[1][0]);
  const int2 at = view_offsets(p, 1, quad.x) + quad.y * steps;
  const float4 x = load(MEMORY, p->input, at.x, steps.x, count);
  store(arena, p->output, at.y, steps.y, count, epilogue(MEMORY, p, quad.x, quad.y, count, x));
}
