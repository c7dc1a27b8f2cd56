// Loads, stores and the epilogue. Before this come parameters.h, and `unary` and `binary` from programs/sources.cc.

#define KERNEL                                                              \
  kernel __attribute__((reqd_work_group_size(kGroupSize, 1, 1))) void run( \
      global uchar* arena, global const uchar* restrict constants, int parameters)
#define PARAMETERS (global const struct Parameters*)(constants + parameters)
#define MEMORY arena, constants
#define MEMORY_PARAMETERS global uchar *arena, global const uchar *restrict constants

global const uchar* address_of(MEMORY_PARAMETERS, struct Place place) {
  return (place.in_arena ? (global const uchar*)arena : constants) + place.offset;
}

// `count` elements that lie `step` apart. The other lanes repeat the last.
float4 load(MEMORY_PARAMETERS, struct Place place, int first, int step, int count) {
  global const uchar* bytes = address_of(MEMORY, place);
  const bool whole = step == 1 && count >= 4 && (first & 3) == 0;
  const int4 at = first + min((int4)(0, 1, 2, 3), count - 1) * step;
  if (place.type == kFloats) {
    global const float* floats = (global const float*)bytes;
    if (whole) return *(global const float4*)(floats + first);
    return (float4)(floats[at.x], floats[at.y], floats[at.z], floats[at.w]);
  }
  if (place.type == kHalves) {
    global const half* halves = (global const half*)bytes;
    if (whole) return vloada_half4(0, halves + first);
    return (float4)(vload_half(at.x, halves), vload_half(at.y, halves), vload_half(at.z, halves),
                    vload_half(at.w, halves));
  }
  uchar4 stored;
  if (whole) {
    stored = *(global const uchar4*)(bytes + first);
  } else {
    stored = (uchar4)(bytes[at.x], bytes[at.y], bytes[at.z], bytes[at.w]);
  }
  return ((place.type == kSignedBytes ? convert_float4(as_char4(stored)) : convert_float4(stored)) - place.zero) *
         place.scale;
}

void store(global uchar* arena, struct Place place, int first, int step, int count, float4 x) {
  global uchar* bytes = arena + place.offset;
  if (step == 1 && count >= 4 && (first & 3) == 0) {
    if (place.type == kFloats) {
      ((global float4*)bytes)[first >> 2] = x;
    } else if (place.type == kHalves) {
      vstorea_half4(x, first >> 2, (global half*)bytes);
    } else {
      ((global uchar4*)bytes)[first >> 2] = convert_uchar4(convert_int4(x) & 255);
    }
    return;
  }
  for (int i = 0; i < min(count, 4); ++i, first += step, x = x.yzwx) {
    if (place.type == kFloats) {
      ((global float*)bytes)[first] = x.x;
    } else if (place.type == kHalves) {
      vstore_half(x.x, first, (global half*)bytes);
    } else {
      bytes[first] = (int)x.x & 255;
    }
  }
}

float4 epilogue(MEMORY_PARAMETERS, global const struct Parameters* p, int row, int channel, int count, float4 x) {
  for (int i = 0; i < p->operation_count; ++i) {
    const struct Operation op = p->operations[i];
    if (op.kind == kRead) {
      x = (x - op.operand.zero) * op.operand.scale;
    } else if (op.kind == kWrite) {
      x = fmin(fmax(rint(x * op.operand.scale) + op.operand.zero, op.alpha), op.beta);  // NaN gives the lowest
    } else if (op.kind == kUnary) {
      x = unary(op.function, x, op.alpha, op.beta);
    } else if (op.kind == kTable) {
      global const float* table = (global const float*)(constants + op.operand.offset);
      const int4 at = convert_int4(x) & 255;
      x = (float4)(table[at.x], table[at.y], table[at.z], table[at.w]);
    } else {
      const int line = op.modulus == 0 ? row : op.modulus == 1 ? 0 : row / op.divisor % op.modulus;
      const float4 y = load(MEMORY, op.operand, line * op.pitch + channel * op.step, op.step, count);
      x = binary(op.function, op.kind == kBinary ? x : y, op.kind == kBinary ? y : x);
    }
  }
  return x;
}

// Takes `count` results through the epilogue to a dense output.
void finish(MEMORY_PARAMETERS, global const struct Parameters* p, int row, int channel, int count, float4 x) {
  store(arena, p->output, row * p->channels + channel, 1, count, epilogue(MEMORY, p, row, channel, count, x));
}

float4 add_integer_bias(global const uchar* constants, global const struct Parameters* p, int channel, int4 sums) {
  return convert_float4(convert_long4(sums) + vload4(0, (global const long*)(constants + p->table) + channel));
}

// The row and first channel of this work item's quad.
int2 own_quad(int channels) {
  const uint quads = (channels + 3) / 4;
  const uint item = get_global_id(0);
  return (int2)(item / quads, item % quads * 4);
}

// Where position `index` of the axes from `first` on lies in the two views.
int2 view_offsets(global const struct Parameters* p, int first, int index) {
  int2 offsets = (int2)(p->starts[0], p->starts[1]);
  for (int axis = first; axis < p->rank; ++axis) {
    offsets += index % p->shape[axis] * (int2)(p->strides[0][axis], p->strides[1][axis]);
    index /= p->shape[axis];
  }
  return offsets;
}

// A NaN in `x` is passed over.
float4 combine(int mode, float4 total, float4 x) {
  return mode == kSum ? total + x : select(total, x, mode == kMaximum ? x > total : x < total);
}

float4 neutral(int mode) { return mode == kMaximum ? -INFINITY : mode == kMinimum ? INFINITY : 0; }
