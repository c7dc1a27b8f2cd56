// Stacks of matrices, [y.output][depth] times [depth][channels]. A work item makes a quad of kTileRows rows.
// The views' first two axes give the right matrix's steps along its columns and depth, and the others the stacks.
KERNEL {
  global const struct Parameters* p = PARAMETERS;
  const int2 quad = own_quad(p->channels);
  const int height = p->y.output, depth = p->depth;
  const int tiles = (height + kTileRows - 1) / kTileRows;
  const int matrix = quad.x / tiles;
  if (matrix * height >= p->rows) return;
  const struct Place left = p->input, right = p->weights;
  const int top = quad.x % tiles * kTileRows;
  const int count = p->channels - quad.y;
  const int step = p->strides[1][0], pitch = p->strides[1][1];
  const int2 at = view_offsets(p, 2, matrix) + (int2)(top * depth, quad.y * step);
  float16 sums = 0;
  for (int k = 0; k < depth; ++k) {
    const float4 a = load(MEMORY, left, at.x + k, depth, height - top);
    const float4 b = load(MEMORY, right, at.y + k * pitch, step, count);
    sums += (float16)(a.x * b, a.y * b, a.z * b, a.w * b);
  }
#pragma unroll 1
  for (int row = top; row < min(height, top + kTileRows); ++row, sums = sums.s456789abcdef0123) {
    float4 x = sums.s0123;
    if (p->table >= 0) x = add_integer_bias(constants, p, quad.y, convert_int4(x));
    finish(MEMORY, p, matrix * height + row, quad.y, count, x);
  }
}
