#include "backends/cpu/convolution/dense.h"

namespace tercel::cpu {
namespace {

bool reads_padding(const ir::WindowAxis& axis) {
  return axis.pad_before > 0 || axis.source(axis.output - 1, axis.kernel - 1) >= axis.input;
}

// A tile is a rectangle of pixels times some panels. Its input stays in cache while the panels pass over it.
class DenseStep final : public Step {
 public:
  DenseStep(Planner& planner, const Layer& layer)
      : y_(layer.y),
        x_(layer.x),
        input_(planner.use(layer.input)),
        output_(planner.use(layer.followers.output)),
        output_pitch_(pitch_of(planner, layer.followers.output)),
        size_(layer.output_size),
        convolution_(planner, layer, choose_rectangles(planner, layer), scratch_) {
    planner.may_overwrite(convolution_.epilogue().addend_value(), layer.followers.output);
    const int64_t rects = layer.images * rows_.parts() * columns_.parts();
    const int64_t panels = std::ssize(convolution_.panels());
    // One pixel alone waits for the weights to come from memory.
    const double cycles =
        static_cast<double>(std::max<int64_t>(layer.pixels(), 4)) * layer.cycles_per_pixel(planner.kernels());
    const int64_t wanted = planner.machine().tiles_for(cycles, rects * panels);
    // Threads that share a cache line of the output would fight over it.
    const int64_t unit =
        layer.pixels() == 1 ? 1 : divide_up<int64_t>(kAlignment, convolution_.panels()[0].channels * size_);
    panels_ = Partition(panels, divide_up(wanted, rects), panels >= 4 * unit ? unit : 1);
    tiles_ = rects * panels_.parts();
  }

  void run(int64_t tile, const Frame& frame) const override {
    const int64_t number = tile / panels_.parts();
    const int64_t image = number / columns_.parts() / rows_.parts();
    const Rect rect{rows_[number / columns_.parts() % rows_.parts()], columns_[number % columns_.parts()]};
    const byte* input = picture_of(frame, input_, image, y_.input, x_.input, input_.pitch()).data;
    Picture output = picture_of(frame, output_, image, y_.output, x_.output, output_pitch_);
    if (!frame.scratch.holds(this, number)) convolution_.prepare(frame, input, rect, output);
    const Span panels = panels_[tile % panels_.parts()];
    const Span channels = convolution_.channels_of(panels);
    output.data = output.at(rect.rows.first, rect.columns.first) + channels.first * size_;
    convolution_.multiply(frame, input, {output, image, rect, channels}, panels);
  }

 private:
  DenseConvolution::Shapes choose_rectangles(Planner& planner, const Layer& layer) {
    const Machine& machine = planner.machine();
    const int64_t element = 4 / elements_per_lane(layer.arithmetic);
    const int64_t tile_rows = planner.kernels().multiply(layer.arithmetic).rows;
    const int64_t pixel_bytes =
        layer.input_channels() * element * std::min(y_.kernel, y_.stride) * std::min(x_.kernel, x_.stride);
    const int64_t weight_bytes = static_cast<int64_t>(layer.filter.weights.size()) * element;
    // Few weights can be read again for each handful of pixels. Many should meet as many pixels as the cache holds.
    const int64_t room = weight_bytes <= machine.level2_bytes / 4 ? machine.level1_bytes / 2 : machine.level2_bytes / 3;
    int64_t most = std::clamp<int64_t>(room / std::max<int64_t>(pixel_bytes, 1), 4 * tile_rows, 512);
    // Followers should find the results in the first-level cache.
    if (!layer.followers.links.empty() && weight_bytes <= machine.level2_bytes / 4) {
      const int64_t result_bytes =
          layer.result_size() * (layer.changes_size() ? kMaxPanelChannels : layer.filter.outputs());
      most = std::clamp<int64_t>(room / result_bytes, 4 * tile_rows, most);
    }
    // Threads share the pixels where those are more than the weights, and else the panels.
    const int64_t wanted = machine.tiles_for(
        static_cast<double>(layer.pixels()) * layer.cycles_per_pixel(planner.kernels()), machine.threads);
    const bool share_pixels =
        layer.pixels() * pixel_bytes > weight_bytes / 2 && layer.pixels() >= wanted * 2 * tile_rows;
    const int64_t multiple = share_pixels && layer.images % wanted != 0 ? wanted : 1;
    if (y_.output == 1) {
      columns_ = Partition(x_.output, round_up(divide_up(x_.output, most), multiple), tile_rows);
      rows_ = Partition(1, 1);
    } else {
      most = std::max(most,
                      std::min<int64_t>(y_.kernel * 64, machine.level2_bytes / 4 / std::max<int64_t>(pixel_bytes, 1)));
      columns_ = Partition(x_.output,
                           divide_up<int64_t>(x_.output, std::max(most / std::min(y_.kernel, y_.output), tile_rows)),
                           tile_rows);
      rows_ =
          Partition(y_.output,
                    round_up(divide_up<int64_t>(y_.output, std::max<int64_t>(most / columns_.longest(), 1)), multiple));
    }
    return {rows_.longest(), columns_.longest(), static_cast<ptrdiff_t>(x_.input * input_.pitch()), input_.pitch(),
            true};
  }

  ir::WindowAxis y_;
  ir::WindowAxis x_;
  Operand input_;
  Operand output_;
  ptrdiff_t output_pitch_;
  ptrdiff_t size_;
  Partition rows_;
  Partition columns_;
  Partition panels_;
  DenseConvolution convolution_;
};

}  // namespace

DenseConvolution::DenseConvolution(Planner& planner, const Layer& layer, const Shapes& shapes, ScratchLayout& scratch)
    : y_(layer.y),
      x_(layer.x),
      shapes_(shapes),
      channels_(layer.input_channels()),
      output_size_(layer.output_size),
      epilogue_(planner, layer,
                {shapes.rows, shapes.columns, planner.kernels().panel_lanes(layer.arithmetic), shapes.in_output},
                scratch) {
  const Kernels& kernels = planner.kernels();
  const auto weights = planner.use_weights(
      {layer.filter, {static_cast<int64_t>(layer.arithmetic), shapes.in_output ? 1 : 0}},
      [&](Shelf& shelf) { return pack_dense(kernels, shelf, layer.filter, layer.arithmetic, !shapes.in_output); });
  const bool joins = weights->joins_columns;
  const ConvertKernel convert = layer.arithmetic == Arithmetic::kPairs     ? kernels.widen
                                : layer.arithmetic == Arithmetic::kBfloats ? kernels.shorten
                                                                           : nullptr;
  const bool reads_past_pixel = (joins ? x_.kernel : 1) * layer.filter.depth() < elements_per_lane(layer.arithmetic);
  if (convert != nullptr || reads_past_pixel || reads_padding(y_) || reads_padding(x_) ||
      (joins && shapes.input_pitch != channels_ * layer.input_size())) {
    const Staging& staging = staging_.emplace(kernels, layer, StagedAxis(y_, shapes.rows, true),
                                              StagedAxis(x_, shapes.columns, !joins), channels_, convert);
    staged_ = scratch.reserve(staging.bytes());
    product_ = Product(kernels, weights,
                       {staging.y().tap_step() * staging.row_stride(), staging.x().tap_step() * staging.pitch(),
                        staging.element_size()});
  } else {
    product_ = Product(kernels, weights,
                       {y_.dilation * shapes.input_row_stride, x_.dilation * shapes.input_pitch, layer.input_size()});
  }
  input_pixels_ = scratch.reserve<ptrdiff_t>(shapes.rows * shapes.columns + kPixelSlack);
  output_pixels_ = scratch.reserve<ptrdiff_t>(shapes.rows * shapes.columns + kPixelSlack);
}

Span DenseConvolution::channels_of(Span panels) const {
  const Panel& first = product_.panels()[panels.first];
  const Panel& last = product_.panels()[panels.end() - 1];
  return {first.first_channel, last.first_channel + last.channels - first.first_channel};
}

void DenseConvolution::prepare(const Frame& frame, const byte* input, const Rect& rect, Picture output) const {
  const auto& [rows, columns] = rect;
  const Picture results = epilogue_.results_for(frame, output);
  list_pixels(output_pixels_.in(frame), 0, rows.count, columns.count, results.row_stride, results.pitch);
  const ConstPicture picture{input, shapes_.input_row_stride, shapes_.input_pitch};
  if (!staging_) {
    list_pixels(input_pixels_.in(frame), picture.at(y_.source(rows.first, 0), x_.source(columns.first, 0)) - input,
                rows.count, columns.count, y_.stride * picture.row_stride, x_.stride * picture.pitch);
    return;
  }
  staging_->fill_padding(rect, staged_.in(frame));
  staging_->copy_inside(picture, channels_, rect, staged_.in(frame));
  list_pixels(input_pixels_.in(frame), 0, rows.count, columns.count,
              staging_->y().output_step() * staging_->row_stride(), staging_->x().output_step() * staging_->pitch());
}

void DenseConvolution::multiply(const Frame& frame, const byte* input, const Target& target, Span panels) const {
  const ptrdiff_t together = epilogue_.is_apart() ? 1 : panels.count;
  for (Span some{panels.first, together}; some.first < panels.end(); some.first += together) {
    Target part = target;
    part.channels = channels_of(some);
    part.picture.data += (part.channels.first - target.channels.first) * output_size_;
    product_.multiply({.input = staging_ ? staged_.in(frame) : input,
                       .output = epilogue_.results_for(frame, part.picture).data,
                       .addend = epilogue_.addend(frame, part),
                       .input_pixels = input_pixels_.in(frame),
                       .output_pixels = output_pixels_.in(frame),
                       .pixels = part.rect.pixels(),
                       .finish = epilogue_.finish(part)},
                      some, part.channels.first);
    epilogue_.complete(frame, part);
  }
}

void add_dense_step(Planner& planner, Layer layer) {
  if (layer.is_pointwise()) {  // all pictures are then one row
    layer.x = {layer.pixels(), layer.pixels()};
    layer.y = {};
    layer.images = 1;
  }
  const std::string kernel =
      fmt::format("conv {}x{}{}", layer.y.kernel, layer.x.kernel, suffix_for(layer.followers.links));
  planner.add(std::make_unique<DenseStep>(planner, layer), kernel, layer.followers.nodes);
}

}  // namespace tercel::cpu
