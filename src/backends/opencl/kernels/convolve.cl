// Dense and grouped convolutions, for inputs of one type: FLOATS, HALVES or BYTES.
//
// A tile is a quad of kTileRows pixels. `slices` work items share its sum, and add their parts in local memory.
// Weights are [tap][quad of inputs][quad of outputs][4 inputs][4 outputs], with each group filled up to whole quads.
// Integer weights are shorts, less their zero point.

#if defined(BYTES)
typedef int4 Sums;
typedef short Weight;
typedef uchar Data;
#define MULTIPLY_ADD(a, b, c) mad24((int4)(a), b, c)
#define WEIGHTS(i) convert_int4(((global const short4*)weights)[i])
#define WHOLE(i) (convert_int4(*(global const uchar4*)(data + (i)) ^ flip) - zero)
#define SINGLE(i) ((data[i] ^ flip) - zero)
#else
typedef float4 Sums;
#ifdef FP_FAST_FMAF
#define MULTIPLY_ADD(a, b, c) fma((float4)(a), b, c)
#else
#define MULTIPLY_ADD(a, b, c) mad((float4)(a), b, c)
#endif
#if defined(HALVES)
#define Weight half
#define Data half
#define WEIGHTS(i) vloada_half4(i, weights)
#define WHOLE(i) vloada_half4(0, data + (i))
#define SINGLE(i) vload_half(i, data)
#else
typedef float Weight;
typedef float Data;
#define WEIGHTS(i) ((global const float4*)weights)[i]
#define WHOLE(i) (*(global const float4*)(data + (i)))
#define SINGLE(i) data[i]
#endif
#endif

// Where the depth is no multiple of 4, what lies behind a pixel must not be read: it may be no number.
#define PARTIAL(i) \
  (Sums)(SINGLE(i), c + 1 < depth ? SINGLE(i + 1) : 0, c + 2 < depth ? SINGLE(i + 2) : 0, c + 3 < depth ? SINGLE(i + 3) : 0)

#define ADD_PIXEL(LOAD, sums, lane)                       \
  {                                                       \
    const Sums v = select((Sums)0, LOAD(at.lane + c), (int4)inside.lane); \
    sums = MULTIPLY_ADD(v.x, w0, sums);                   \
    sums = MULTIPLY_ADD(v.y, w1, sums);                   \
    sums = MULTIPLY_ADD(v.z, w2, sums);                   \
    sums = MULTIPLY_ADD(v.w, w3, sums);                   \
  }

#define ADD_TAP(LOAD)                                                                              \
  for (int c = slice * 4; c < depth; c += slices * 4) {                                            \
    const int w = (tap + c) * all_quads + quad * 4;                                                \
    const Sums w0 = WEIGHTS(w), w1 = WEIGHTS(w + 1), w2 = WEIGHTS(w + 2), w3 = WEIGHTS(w + 3);     \
    ADD_PIXEL(LOAD, sums0, x) ADD_PIXEL(LOAD, sums1, y) ADD_PIXEL(LOAD, sums2, z) ADD_PIXEL(LOAD, sums3, w) \
  }

KERNEL {
  local Sums parts[kTileRows][kGroupSize];
  global const struct Parameters* p = PARAMETERS;
  const int depth = p->depth, slices = p->slices, rows = p->rows;
  const int width = p->channels / p->groups;
  const int quads = (width + 3) / 4;
  const int all_quads = quads * p->groups;
  const int lanes = kGroupSize / slices;
  const int item = get_local_id(0);
  const int slice = item / lanes;
  const int tile = get_group_id(0) * lanes + item % lanes;
  const int quad = tile % all_quads;
  const int first_row = tile / all_quads * kTileRows;

  Sums sums0 = 0, sums1 = 0, sums2 = 0, sums3 = 0;
  if (first_row < rows) {
    const struct WindowAxis y = p->y, x = p->x;
    global const Data* data = (global const Data*)address_of(MEMORY, p->input);
    global const Weight* weights = (global const Weight*)(constants + p->weights.offset);
#if defined(BYTES)
    const uchar flip = p->input.type == kSignedBytes ? 128 : 0;
    const int zero = (int)p->input.zero + flip;
#endif
    const int4 pixel = min(first_row + (int4)(0, 1, 2, 3), rows - 1);
    const int4 line = pixel / x.output;
    const int4 image = line / y.output;
    const int4 top = (line - image * y.output) * y.stride - y.pad;
    const int4 left = (pixel - line * x.output) * x.stride - x.pad;
    const int pitch = depth * p->groups;
    const int group = quad / quads * depth;
    for (int i = 0, tap = 0; i < y.taps; ++i) {
      for (int j = 0; j < x.taps; ++j, tap += (depth + 3) & ~3) {
        const int4 row = top + i * y.dilation, column = left + j * x.dilation;
        const int4 inside = row >= 0 & row < y.input & column >= 0 & column < x.input;
        const int4 at = ((image * y.input + (row & inside)) * x.input + (column & inside)) * pitch + group;
        if (depth % 4 == 0) {
          ADD_TAP(WHOLE)
        } else {
          ADD_TAP(PARTIAL)
        }
      }
    }
  }
  parts[0][item] = sums0;
  parts[1][item] = sums1;
  parts[2][item] = sums2;
  parts[3][item] = sums3;
  barrier(CLK_LOCAL_MEM_FENCE);

  const int channel = quad / quads * width + quad % quads * 4;
#pragma unroll 1
  for (int r = slice; r < min((int)kTileRows, rows - first_row); r += slices) {
    Sums total = 0;
    for (int i = item % lanes; i < kGroupSize; i += lanes) total += parts[r][i];
#if defined(BYTES)
    const float4 result = add_integer_bias(constants, p, channel, total);
#else
    const float4 result = total;
#endif
    finish(MEMORY, p, first_row + r, channel, width - quad % quads * 4, result);
  }
}
