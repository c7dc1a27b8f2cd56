// Attention, as MatMul, scale, mask, Softmax and MatMul, and the rotary embedding that goes with it.
#include "base/math.h"
#include "formats/onnx/converter.h"

namespace tercel::onnx {
namespace {

// [batch, heads, tokens, size], from that or from [batch, tokens, heads * size].
Term split_heads(Term x, int64_t heads) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || heads < 1) invalid_model("an input must have four axes, or three and a number of heads");
  return x.reshape({x.lengths(0, 2), x.ints({heads}), x.length(2) / heads}).transpose({0, 2, 1, 3});
}

Term join_heads(Term x) {
  return x.transpose({0, 2, 1, 3}).reshape({x.length(0), x.length(2), x.length(1) * x.length(3)});
}

// Each key or value head serves a run of query heads.
Term with_heads_of(Term queries, Term x) {
  const int64_t heads = x.value().shape[1];
  if (heads != kFreeAxis && heads == queries.value().shape[1]) return x;
  return x.apply("Gather", {queries.length(1).range() * x.length(1) / queries.length(1)}, {{"axis", 1}});
}

// What is added to the scores: the mask, and minus infinity for each key that a query may not see.
std::optional<Term> attention_bias(NodeContext& node, Term queries, Term keys) {
  constexpr std::size_t kMask = 3;
  constexpr std::size_t kPastKeys = 4;
  constexpr std::size_t kKeyCounts = 6;
  const Term never = queries.number(-kInfinity);
  std::optional<Term> bias;
  const auto allow = [&](Term allowed) { bias = allowed.choose(bias.value_or(queries.number(0)), never); };
  if (node.has(kMask)) {
    const Term mask = node.input(kMask);
    const Term numbers =
        mask.dtype() == DType::kBool ? mask.choose(queries.number(0), never) : mask.cast(queries.dtype());
    bias = numbers.apply("Pad",
                         {Term::concat({mask.ints({0}), keys.length(2) - mask.length(-1)}), never, mask.ints({-1})});
  }
  const Term key = keys.length(2).range();
  Term query = queries.positions(2);
  if (node.has(kPastKeys)) query = query + node.input(kPastKeys).length(2);
  if (node.has(kKeyCounts)) {
    const Term counts = node.input(kKeyCounts).along(0, 4);
    query = query + (counts - queries.length(2));
    allow(key < counts);
  }
  if (node.take_flag("is_causal")) allow(key <= query);
  if (const int64_t reach = node.take_integer("left_window_size", -1); reach >= 0) allow(query - key <= reach);
  if (const int64_t reach = node.take_integer("right_window_size", -1); reach >= 0) allow(key - query <= reach);
  return bias;
}

ValueIds convert_attention(NodeContext& node) {
  node.attributes.erase("softmax_precision");  // it is never less than float32
  const Term queries = split_heads(node.input(0), node.take_integer("q_num_heads", 0));
  const int64_t heads = node.take_integer("kv_num_heads", 0);
  const auto with_past = [&](std::size_t index) {
    const Term present = split_heads(node.input(index), heads);
    return node.has(index + 3) ? Term::concat({node.input(index + 3), present}, 2) : present;
  };
  const Term keys = with_past(1);
  const Term values = with_past(2);
  const Term scale = node.attributes.has("scale") ? queries.number(node.take("scale", 1.F))
                                                  : 1 / queries.length(3).cast(queries.dtype()).apply("Sqrt");
  const Term scores = queries.times_matrix(with_heads_of(queries, keys).transpose({0, 1, 3, 2})) * scale;
  const float cap = node.take("softcap", 0.F);
  const Term capped = cap > 0 ? (scores / cap).apply("Tanh") * cap : scores;
  const std::optional<Term> bias = attention_bias(node, queries, keys);
  const Term masked = bias ? capped + *bias : capped;
  const Term weights = masked.apply("Softmax");
  // A query that may see no key gives zeros.
  const auto guarded = [&](Term x) {
    return bias ? (bias->reduce("ReduceMax", {-1}) > -kInfinity).choose(x, x.number(0)) : x;
  };
  const Term result = guarded(weights.times_matrix(with_heads_of(queries, values)));
  ValueIds outputs = {node.rank() == 3 ? join_heads(result) : result, keys, values};
  const int64_t shown = node.take_integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) invalid_model("qk_matmul_output_mode is {}", shown);
  if (node.outputs_read > 3) outputs.push_back(std::array{scores, capped, masked, guarded(weights)}.at(shown));
  return outputs;
}

ValueIds convert_rotary_embedding(NodeContext& node) {
  const Term x = split_heads(node.input(0), node.take_integer("num_heads", 0));
  const int64_t wanted = node.take_integer("rotary_embedding_dim", 0);
  const int64_t size = wanted != 0 ? wanted : x.value().shape[3];
  if (size < 1) unsupported("the number of rotated channels must be fixed");
  const auto table = [&](std::size_t index) {
    const Term rows = node.has(3) ? node.input(index).apply("Gather", {node.input(3)}) : node.input(index);
    return rows.slice(2, 0, size / 2).unsqueeze({1});
  };
  const Term cosines = table(1);
  const Term sines = table(2);
  const bool interleaved = node.take_flag("interleaved");
  const Term first = interleaved ? x.slice(3, 0, size, 2) : x.slice(3, 0, size / 2);
  const Term second = interleaved ? x.slice(3, 1, size, 2) : x.slice(3, size / 2, size);
  const auto rotated = [&](Term a, std::string_view join, Term b) {
    const Term left = first * a;
    return left.apply(join, {second * b}).unsqueeze({interleaved ? 4 : 3});
  };
  const Term pairs =
      Term::concat({rotated(cosines, "Sub", sines), rotated(sines, "Add", cosines)}, interleaved ? 4 : 3);
  Term result = pairs.reshape({x.lengths(0, 3), x.ints({size})});
  if (size != x.value().shape[3]) result = Term::concat({result, x.slice(3, size, kMaxElements)}, 3);
  return {node.rank() == 3 ? join_heads(result) : result};
}

}  // namespace

void add_attention_converters(Converters& converters) {
  converters.insert({{"Attention", in_float32(convert_attention)}, {"RotaryEmbedding", convert_rotary_embedding}});
}

}  // namespace tercel::onnx
