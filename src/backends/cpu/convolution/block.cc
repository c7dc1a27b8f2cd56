// For each block of channels in turn, a tile fills the depthwise window, by expanding or by copying, and convolves it.
// With a projection, the results gather in the middle buffer, [row][column][channel], which is projected at the end.
// So the wide tensors inside a block never leave the cache, at the price of expanding the rim of each window twice.
#include "backends/cpu/convolution/block.h"

#include "backends/cpu/convolution/dense.h"
#include "backends/cpu/convolution/depthwise.h"

namespace tercel::cpu {
namespace {

class BlockStep final : public Step {
 public:
  BlockStep(Planner& planner, const BlockLayers& layers, const BlockTiling& tiling)
      : tiling_(tiling),
        first_y_(layers.first().y),
        first_x_(layers.first().x),
        channels_(layers.depthwise->filter.outputs()),
        input_size_(layers.depthwise->input_size()),
        middle_size_(layers.depthwise->output_size) {
    const ir::ValueId output = layers.last().followers.output;
    input_ = planner.use(layers.first().input);
    output_ = planner.use(output);
    output_pitch_ = pitch_of(planner, output);
    depthwise_ = (layers.depthwise->slide != nullptr ? make_sliding_depthwise : make_listed_depthwise)(
        planner, *layers.depthwise,
        {tiling.rows.longest(), tiling.columns.longest(), tiling.block, layers.project == nullptr,
         layers.expand == nullptr ? input_.pitch() : 0},
        scratch_);
    const Staging& window = depthwise_->staging();
    if (layers.expand != nullptr) {
      expand_.emplace(
          planner, *layers.expand,
          DenseConvolution::Shapes{std::min<ptrdiff_t>(window.y().length(), first_y_.output),
                                   std::min<ptrdiff_t>(window.x().length(), first_x_.output),
                                   static_cast<ptrdiff_t>(first_x_.input * input_.pitch()), input_.pitch(), false},
          scratch_);
    }
    if (layers.project != nullptr) {
      // A store that straddles two cache lines costs double, but followers like pixels to run on.
      middle_pitch_ = channels_ * middle_size_;
      if (middle_pitch_ > static_cast<ptrdiff_t>(kAlignment) && depthwise_->epilogue().cycles() == 0)
        middle_pitch_ = round_up<ptrdiff_t>(middle_pitch_, kAlignment);
      middle_row_stride_ = tiling.columns.longest() * middle_pitch_;
      middle_ = scratch_.reserve(tiling.rows.longest() * middle_row_stride_);
      // As for a dense step, few weights go with few pixels.
      const bool few_weights = static_cast<int64_t>(layers.project->filter.weights.size()) * middle_size_ <
                               planner.machine().level2_bytes / 8;
      const int64_t rows = std::max<int64_t>(planner.machine().level1_bytes / 2 / middle_row_stride_,
                                             divide_up<int64_t>(48, tiling.columns.longest()));
      projected_rows_ = Partition(tiling.rows.longest(), few_weights ? tiling.rows.longest() / rows : 1).longest();
      project_.emplace(
          planner, *layers.project,
          DenseConvolution::Shapes{projected_rows_, tiling.columns.longest(), middle_row_stride_, middle_pitch_, true},
          scratch_);
    }
    tiles_ = layers.depthwise->images * tiling.rows.parts() * tiling.columns.parts() * tiling.blocks.parts();
  }

  void run(int64_t tile, const Frame& frame) const override {
    const int64_t number = tile / tiling_.blocks.parts();
    const int64_t image = number / tiling_.columns.parts() / tiling_.rows.parts();
    const Rect rect{tiling_.rows[number / tiling_.columns.parts() % tiling_.rows.parts()],
                    tiling_.columns[number % tiling_.columns.parts()]};
    const Staging& staging = depthwise_->staging();
    const Picture input = picture_of(frame, input_, image, first_y_.input, first_x_.input, input_.pitch());
    Picture output = picture_of(frame, output_, image, staging.y().axis.output, staging.x().axis.output, output_pitch_);
    output.data = output.at(rect.rows.first, rect.columns.first);
    const Picture middle = project_ ? Picture{middle_.in(frame), middle_row_stride_, middle_pitch_} : output;

    const StagedAxis::Segment down = staging.y().segment(rect.rows, 0);
    const StagedAxis::Segment across = staging.x().segment(rect.columns, 0);
    const Rect expanded{{down.source + down.inside.first, down.inside.count},
                        {across.source + across.inside.first, across.inside.count}};
    Picture inside = depthwise_->window(frame);
    inside.data = inside.at(down.inside.first, across.inside.first);
    const bool expands = expand_ && expanded.pixels() > 0;
    if (!frame.scratch.holds(this, number)) {
      depthwise_->prepare(frame, rect, middle);
      if (expands) expand_->prepare(frame, input.data, expanded, inside);
    }

    const Span blocks = tiling_.blocks[tile % tiling_.blocks.parts()];
    const auto target_of = [&](Span channels) {
      return Target{
          {middle.data + channels.first * middle_size_, middle.row_stride, middle.pitch}, image, rect, channels};
    };
    ptrdiff_t completed = blocks.first * tiling_.block;
    for (ptrdiff_t block = blocks.first; block < blocks.end(); ++block) {
      const Span channels{block * tiling_.block, std::min(tiling_.block, channels_ - block * tiling_.block)};
      if (expands) {
        const ptrdiff_t width = expand_->panels()[0].channels;
        expand_->multiply(frame, input.data, {inside, image, expanded, channels},
                          {channels.first / width, divide_up(channels.count, width)});
      }
      if (expand_) {
        depthwise_->convolve_window(frame, target_of(channels));
      } else {
        depthwise_->convolve(frame, {input.data + channels.first * input_size_, input.row_stride, input.pitch},
                             target_of(channels));
      }
      // Followers are slow on short rows, so they wait until there are some cache lines of each pixel.
      const Span waiting{completed, channels.end() - completed};
      if (waiting.count * middle_size_ < static_cast<ptrdiff_t>(4 * kAlignment) && block + 1 < blocks.end() &&
          !depthwise_->epilogue().is_apart())
        continue;
      depthwise_->epilogue().complete(frame, target_of(waiting));
      completed = waiting.end();
    }
    if (project_) project(frame, *project_, middle, {output, image, rect});
  }

 private:
  void project(const Frame& frame, const DenseConvolution& convolution, Picture middle, const Target& whole) const {
    const Span panels{0, std::ssize(convolution.panels())};
    for (ptrdiff_t row = 0; row < whole.rect.rows.count; row += projected_rows_) {
      const ptrdiff_t rows = std::min(projected_rows_, whole.rect.rows.count - row);
      const Picture output{whole.picture.at(row, 0), whole.picture.row_stride, whole.picture.pitch};
      convolution.prepare(frame, middle.at(row, 0), {{0, rows}, {0, whole.rect.columns.count}}, output);
      convolution.multiply(frame, middle.at(row, 0),
                           {output,
                            whole.image,
                            {{whole.rect.rows.first + row, rows}, whole.rect.columns},
                            convolution.channels_of(panels)},
                           panels);
    }
  }

  BlockTiling tiling_;
  ir::WindowAxis first_y_;  // of the first layer
  ir::WindowAxis first_x_;
  ptrdiff_t channels_;
  ptrdiff_t input_size_;
  ptrdiff_t middle_size_;
  std::unique_ptr<DepthwiseConvolution> depthwise_;
  std::optional<DenseConvolution> expand_;
  std::optional<DenseConvolution> project_;
  Operand input_;
  Operand output_;
  ptrdiff_t output_pitch_ = 0;
  Reserved<> middle_;
  ptrdiff_t middle_pitch_ = 0;
  ptrdiff_t middle_row_stride_ = 0;
  ptrdiff_t projected_rows_ = 0;
};

}  // namespace

void add_block_step(Planner& planner, const BlockLayers& layers, const BlockTiling& tiling) {
  Nodes nodes;
  std::vector<std::string> names;
  for (const Layer* layer : {layers.expand, layers.depthwise, layers.project}) {
    if (layer == nullptr) continue;
    nodes.insert(nodes.end(), layer->followers.nodes.begin(), layer->followers.nodes.end());
    names.push_back(fmt::format("{} {}x{}{}", layer == layers.depthwise ? "depthwise" : "conv", layer->y.kernel,
                                layer->x.kernel, suffix_for(layer->followers.links)));
  }
  planner.add(std::make_unique<BlockStep>(planner, layers, tiling), fmt::format("{}", fmt::join(names, " > ")), nodes);
}

}  // namespace tercel::cpu
