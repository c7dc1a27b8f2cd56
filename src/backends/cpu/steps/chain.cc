#include "backends/cpu/steps/chain.h"

#include <numeric>

#include "backends/cpu/lowering/lowering.h"
#include "base/text.h"
#include "graph/quantization.h"

namespace tercel::cpu {
namespace {

// The elements that go through a chain together.
constexpr ptrdiff_t kPiece = 1024;
struct alignas(kAlignment) Piece {
  std::array<byte, 4 * kPiece> bytes;
};

ByteScale byte_scale_of(const Kernels& kernels, const ir::Value& value) {
  const Quantization& quantization = value.quantization.value();
  if (value.dtype == DType::kUint16) return {quantization.scale[0], quantization.zero_point[0] - 0x8000, 0x8000};
  if (value.dtype == kernels.activation || value.dtype == DType::kInt16)
    return {quantization.scale[0], quantization.zero_point[0]};
  return {quantization.scale[0], quantization.zero_point[0] + (value.dtype == DType::kInt8 ? 128 : -128), 0x80};
}

// Most tables only change the sign or clamp, which a far simpler kernel does.
Link link_for_table(const Kernels& kernels, const ByteTable& table) {
  const int first = static_cast<int>(range_of(kernels.activation).lowest);
  for (const int input_flip : {0, 0x80}) {
    for (const int output_flip : {0, 0x80}) {
      const auto entry = [&](int activation) {
        return ((table[(activation ^ input_flip) & 0xFF] ^ output_flip) - first) % 256 + first;
      };
      const int lowest = entry(first);
      const int highest = entry(first + 255);
      bool clamps = lowest <= highest;
      for (int x = first; x < first + 256 && clamps; ++x) clamps = entry(x) == std::clamp(x, lowest, highest);
      if (clamps)
        return {.kernel = kernels.clamp_bytes,
                .parameters = {
                    .a = {.flip = input_flip}, .output = {.flip = output_flip}, .lowest = lowest, .highest = highest}};
    }
  }
  const bool permutes = kernels.look_up_by_permutes != nullptr && isa_extras().byte_permutes;
  return {.kernel = permutes ? kernels.look_up_by_permutes : kernels.look_up, .parameters = {.table = table}};
}

Link choose_kernel(const Kernels& kernels, const ir::Call& call, bool inexact) {
  const ir::Node& node = call.node();
  if (const std::optional<ByteTable> table = table_of(node)) return link_for_table(kernels, *table);
  if (node.is("LowByte")) return {.kernel = kernels.low_bytes};
  if (node.is("HighByte")) return {.kernel = kernels.high_bytes};
  if (node.is("JoinSums")) return {.kernel = kernels.join_sums};
  const auto is_activation = [](const ir::Value& value) {
    return ir::is_8_bit_activation(value) || ir::is_16_bit_activation(value);
  };
  const auto is_real = [](const ir::Value& value) { return value.dtype == DType::kFloat32; };
  if (node.op->binary) {
    const auto kind = static_cast<std::size_t>(*node.op->binary);
    if (is_real(call.value(0)) && is_real(call.value(1)) && is_real(call.output()))
      return {.kernel = kernels.binary[kind]};
    if (!ir::is_8_bit_activation(call.value(0)) || !ir::is_8_bit_activation(call.value(1)) ||
        !ir::is_8_bit_activation(call.output()))
      return {};
    const IntegerRange range = range_of(kernels.activation);
    PointwiseParameters parameters{.a = byte_scale_of(kernels, call.value(0)),
                                   .b = byte_scale_of(kernels, call.value(1)),
                                   .output = byte_scale_of(kernels, call.output()),
                                   .lowest = static_cast<int>(range.lowest),
                                   .highest = static_cast<int>(range.highest)};
    const float a = 256 * std::abs(parameters.a.scale);
    const float b = 256 * std::abs(parameters.b.scale);
    parameters.bounded =
        node.op->binary != Binary::kDiv && (a + b + a * b) * std::abs(1 / parameters.output.scale) < 0x1p30F;
    return {.kernel = kernels.binary_activations[kind], .parameters = parameters};
  }
  if (node.is("Quantize") && is_real(call.value(0)) && is_activation(call.output())) {
    return {.kernel = is_8_bit(call.output().dtype) ? kernels.quantize : kernels.quantize_words,
            .parameters = {.output = byte_scale_of(kernels, call.output()), .divide = node.attributes.flag("divide")}};
  }
  if (node.is("Dequantize") && is_activation(call.value(0))) {
    return {.kernel = is_8_bit(call.value(0).dtype) ? kernels.dequantize : kernels.dequantize_words,
            .parameters = {.a = byte_scale_of(kernels, call.value(0))}};
  }
  if (node.is("Cast") && call.dtype() == DType::kFloat16 && is_real(call.output()))
    return {.kernel = kernels.from_halves};
  if (node.is("Cast") && is_8_bit(call.dtype()) && is_real(call.output())) {
    return {
        .kernel = kernels.dequantize,
        .parameters = {.a = byte_scale_of(kernels, {.dtype = call.dtype(), .quantization = Quantization{{1}, {0}}})}};
  }
  if (!node.op->unary || !is_real(call.value(0)) || !is_real(call.output()) || !ir::parameters_known(call)) return {};
  const UnaryFunction function = node.op->unary(call);
  return {.kernel = (inexact ? kernels.unary_fused : kernels.unary)[static_cast<std::size_t>(function.kind)],
          .parameters = {.function = function}};
}

bool has_one_stride_for_pixels(const Shape& other, const Shape& shape) {
  const auto pixels = [](const Shape& some) { return element_count(some, 0, std::max(rank_of(some) - 1, 0)); };
  return pixels(other) == 1 || pixels(other) == pixels(shape);
}

// Kernels are much faster on one long row than on many short ones.
void run_link(const Link& link, ConstBlock a, ConstBlock b, Block output, ptrdiff_t rows, ptrdiff_t columns) {
  const auto runs_on = [&](const auto& block) { return block.row_stride == columns * block.column_stride; };
  if (runs_on(a) && runs_on(b) && runs_on(output)) columns *= std::exchange(rows, 1);
  link.kernel(link.other_first ? b : a, link.other_first ? a : b, output, rows, columns, link.parameters);
}

}  // namespace

std::optional<Link> link_for(const Planner& planner, const ir::Node& node, ir::ValueId flowing) {
  const ir::Call call = planner.call(node);
  const bool takes_two = node.op->binary || node.is("JoinSums");
  if (!takes_two && node.input(0) != flowing) return std::nullopt;
  Link link = choose_kernel(planner.kernels(), call, planner.is_inexact(node.output()));
  if (link.kernel == nullptr) return std::nullopt;
  link.node = &node;
  link.size = static_cast<ptrdiff_t>(size_of(call.output().dtype));
  if (takes_two && node.inputs[0] != node.inputs[1]) {
    link.other_first = node.inputs[1] == flowing;
    link.other = node.inputs[link.other_first ? 0 : 1];
    if (link.other_first && node.op->binary == Binary::kMul) {  // the kernel is faster with a repeated operand second
      link.other_first = false;
      std::swap(link.parameters.a, link.parameters.b);
    }
  }
  return link;
}

Followers followers_of(const Planner& planner, ir::ValueId value, Follow rule) {
  constexpr std::size_t kMostNodes = 16;
  const ir::Graph& graph = planner.graph();
  const ir::Value& first = graph[value];
  Followers taken{.output = value};
  Followers tried = taken;
  std::size_t others = 0;
  while (const ir::Node* node = planner.sole_reader(tried.output)) {
    const ir::Value& input = graph[tried.output];
    const ir::Value& output = graph[node->output()];
    tried.nodes.push_back(node);
    if (tried.nodes.size() > kMostNodes) break;
    if (is_reshape(graph, *node)) {
      if (node->inputs[0] != tried.output || output.rank() == 0 || first.rank() == 0 ||
          output.shape.back() != first.shape.back() || (rule == Follow::kSameShape && output.shape != input.shape)) {
        break;
      }
      const bool ends_here = taken.output == std::exchange(tried.output, node->output());
      if (ends_here && output.shape == input.shape) taken = tried;
      continue;
    }
    const std::optional<Link> link = link_for(planner, *node, tried.output);
    if (!link || output.shape != input.shape) break;
    // The first link of an elementwise step may have another operand too.
    if (link->other != ir::kAbsent &&
        (++others == kMaxOthers ||
         (rule != Follow::kSameShape && !has_one_stride_for_pixels(graph[link->other].shape, output.shape))))
      break;
    tried.links.push_back(*link);
    tried.output = node->output();
    if (rule != Follow::kInPlace || size_of(output.dtype) == size_of(first.dtype)) taken = tried;
  }
  return taken;
}

std::optional<IntegerRange> byte_clamp_of(const Kernels& kernels, const Link& link) {
  if (link.kernel != kernels.clamp_bytes || link.parameters.a.flip != 0 || link.parameters.output.flip != 0)
    return std::nullopt;
  return IntegerRange{link.parameters.lowest, link.parameters.highest};
}

Chain::Chain(const Kernels& kernels, std::span<const Link> links) : kernels_(&kernels) {
  for (const Link& link : links) {
    const bool follows_binary =
        !links_.empty() && std::ranges::count(kernels.binary_activations, links_.back().kernel) > 0;
    if (const auto clamp = byte_clamp_of(kernels, link); clamp && follows_binary) {
      PointwiseParameters& bounds = links_.back().parameters;
      for (int* bound : {&bounds.lowest, &bounds.highest})
        *bound = static_cast<int>(std::clamp<int64_t>(*bound, clamp->lowest, clamp->highest));
      continue;
    }
    links_.push_back(link);
    others_ += link.other == ir::kAbsent ? 0 : 1;
    cycles_ +=
        (is_transcendental(link.parameters.function.kind)                                                     ? 8.0
         : link.size == 1 && link.kernel != kernels.look_up_by_permutes && link.kernel != kernels.clamp_bytes ? 5.0
                                                                                                              : 1.5) /
        kernels.lanes;
  }
}

void Chain::run(ConstBlock source, Block target, const ConstBlock* others, ptrdiff_t rows, ptrdiff_t columns) const {
  // Where an operand is one short row for all, it is repeated, so that several rows can be taken as one of whole
  // vectors.
  const std::span<const ConstBlock> operands(others, others_);
  const auto runs_on = [&](const auto& block) { return block.row_stride == columns * block.column_stride; };
  const auto is_row = [&](const ConstBlock& other) { return other.row_stride == 0 && other.column_stride != 0; };
  const ptrdiff_t least =
      static_cast<ptrdiff_t>(kAlignment) / std::gcd<ptrdiff_t>(columns * source.column_stride, kAlignment);
  const ptrdiff_t together = round_up(divide_up<ptrdiff_t>(kPiece / 8, columns), least);
  if (together == 1 || together * columns > kPiece || rows < 4 * together || std::ranges::none_of(operands, is_row) ||
      !runs_on(source) || !runs_on(target) ||
      !std::ranges::all_of(operands, [&](const ConstBlock& other) { return is_row(other) || runs_on(other); })) {
    run_in_pieces(source, target, others, rows, columns);
    return;
  }
  const ptrdiff_t whole = rows / together;
  const auto joined = [&](auto block, ptrdiff_t first) {
    block.row_stride *= together;
    block.data += first * block.row_stride;
    return block;
  };
  std::array<Piece, kMaxOthers> repeats;  // NOLINT(*-member-init)
  std::array<ConstBlock, kMaxOthers> body;
  std::array<ConstBlock, kMaxOthers> rest;
  for (std::size_t i = 0; i < others_; ++i) {
    ConstBlock other = others[i];
    if (is_row(other)) {
      const ptrdiff_t bytes = columns * other.column_stride;
      for (ptrdiff_t row = 0; row < together; ++row) std::copy_n(other.data, bytes, &repeats[i].bytes[row * bytes]);
      other.data = repeats[i].bytes.data();
    }
    body[i] = joined(other, 0);
    rest[i] = joined(other, whole);
  }
  run_in_pieces(joined(source, 0), joined(target, 0), body.data(), whole, together * columns);
  if (rows % together > 0)
    run_in_pieces(joined(source, whole), joined(target, whole), rest.data(), 1, rows % together * columns);
}

void Chain::run_in_pieces(ConstBlock source, Block target, const ConstBlock* others, ptrdiff_t rows,
                          ptrdiff_t columns) const {
  // Short rows that lie apart are copied together, where the links would take longer over their empty lanes.
  const auto lies_apart = [&](const auto& block) {
    return block.column_stride != 0 && block.row_stride > columns * block.column_stride;
  };
  const auto width = std::min(columns, kPiece);
  const ptrdiff_t vector = ptrdiff_t{4} * kernels_->lanes / target.column_stride;
  const bool gathers =
      rows >= 8 &&
      static_cast<double>(round_up(columns, vector) - columns) * cycles_ > static_cast<double>(3 * (others_ + 2)) &&
      (lies_apart(source) || lies_apart(target) || std::any_of(others, others + others_, lies_apart));
  if (links_.size() == 1 && !gathers) {
    run_link(links_[0], source, links_[0].other == ir::kAbsent ? source : others[0], target, rows, columns);
    return;
  }
  const ptrdiff_t height = kPiece / width;
  std::array<Piece, 3> pieces;  // NOLINT(*-member-init)
  for (ptrdiff_t top = 0; top < rows; top += height) {
    const ptrdiff_t lines = std::min(height, rows - top);
    for (ptrdiff_t left = 0; left < columns; left += width) {
      const ptrdiff_t count = std::min(width, columns - left);
      const auto part_of = [&](auto block) {
        block.data += top * block.row_stride + left * block.column_stride;
        return block;
      };
      const auto in_piece = [&](std::size_t piece, ptrdiff_t size) {
        return Block{pieces[piece].bytes.data(), count * size, size};
      };
      const auto read = [&](ConstBlock block, std::size_t piece) -> ConstBlock {
        if (!gathers || !lies_apart(block)) return part_of(block);
        kernels_->copy(part_of(block), in_piece(piece, block.column_stride), lines, count, block.column_stride);
        return in_piece(piece, block.column_stride);
      };
      const bool scatters = gathers && lies_apart(target);
      ConstBlock flowing = read(source, 1);
      for (std::size_t i = 0, other = 0; i < links_.size(); ++i) {
        const Link& link = links_[i];
        const Block result = i + 1 == links_.size() && !scatters ? part_of(target) : in_piece(i % 2, link.size);
        run_link(link, flowing, link.other == ir::kAbsent ? flowing : read(others[other++], 2), result, lines, count);
        flowing = result;
      }
      if (scatters) kernels_->copy(flowing, part_of(target), lines, count, target.column_stride);
    }
  }
}

PixelChain::PixelChain(Planner& planner, std::span<const Link> links) : chain_(planner.kernels(), links) {
  for (const Link& link : links) {
    if (link.other == ir::kAbsent) continue;
    const ir::Value& value = planner.graph()[link.other];
    const int64_t channels = value.rank() == 0 ? 1 : value.shape.back();
    const bool spread = channels != planner.call(*link.node).output().shape.back();
    Operand& other = others_.emplace_back(planner.use(link.other));
    other.strides = {element_count(value.shape) == channels ? 0 : other.pitch(),
                     spread ? 0 : static_cast<int64_t>(size_of(value.dtype))};
  }
}

void PixelChain::run(const Frame& frame, ConstBlock source, Block target, Span pixels, Span channels,
                     ptrdiff_t pixel_step) const {
  std::array<ConstBlock, kMaxOthers> blocks;
  for (std::size_t i = 0; i < others_.size(); ++i) {
    const auto pitch = static_cast<ptrdiff_t>(others_[i].strides[0]);
    const auto step = static_cast<ptrdiff_t>(others_[i].strides[1]);
    blocks[i] = {frame[others_[i]] + pixels.first * pitch + channels.first * step, pitch * pixel_step, step};
  }
  chain_.run(source, target, blocks.data(), pixels.count, channels.count);
}

std::string suffix_for(std::span<const Link> links) {
  std::string suffix;
  for (const Link& link : links) suffix += '+' + lower_case(link.node->type());
  return suffix;
}

}  // namespace tercel::cpu
