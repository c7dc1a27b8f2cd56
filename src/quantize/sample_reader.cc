#include "quantize/sample_reader.h"

#include <strings.h>

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/tensor.h"
#include "graph/ports.h"
#include "runtime/buffers.h"
#include "tercel/tasks.h"

namespace tercel::quantizer {
namespace {

namespace fs = std::filesystem;

bool has_extension(const fs::path& path, std::initializer_list<const char*> extensions) {
  return std::ranges::any_of(extensions,
                             [&](const char* one) { return strcasecmp(path.extension().c_str(), one) == 0; });
}

// In the order of their names. Hidden files and folders, such as macOS leaves, are passed over.
std::vector<fs::path> samples_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::vector<fs::path> unreadable;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
    std::error_code dangling;  // reading it will say what is wrong
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_directory(dangling)) {
      continue;
    } else if (has_extension(*entry, {".jpg", ".jpeg", ".png", ".bmp", ".npy"})) {
      files.push_back(*entry);
    } else if (has_extension(*entry, {".webp", ".tif", ".tiff", ".gif", ".heic", ".avif", ".ppm", ".pgm", ".npz"})) {
      unreadable.push_back(*entry);
    }
  }
  if (error) fail(ErrorKind::kFile, "cannot be read: {}", error.message());
  if (files.empty()) invalid_argument("the folder is empty of samples; give one with JPEG, PNG, BMP or .npy files");
  if (!unreadable.empty()) {
    warn(fmt::format("{} file(s) such as {} are left out: only JPEG, PNG, BMP and .npy are read", unreadable.size(),
                     std::ranges::min(unreadable).string()));
  }
  std::ranges::sort(files);
  return files;
}

void check_finite(const Tensor& tensor, const TensorInfo& input) {
  if (!is_float(tensor.dtype())) return;
  const Tensor real = cast(tensor, DType::kFloat32);
  if (std::ranges::all_of(real.values<float>(), [](float number) { return std::isfinite(number); })) return;
  invalid_argument(
      "it holds NaN or infinity for input '{}'; give samples of finite numbers, like the model's real data",
      input.name);
}

}  // namespace

Outputs run_on(const Model& model, const Run& run) {
  return model.run(std::vector<TensorView>(run.begin(), run.end()));
}

SampleReader::SampleReader(const Samples& samples, Model model, std::optional<Preprocess> preprocess)
    : samples_(samples), model_(std::move(model)), given_(preprocess), streams_(model_.inputs().size()) {
  if (streams_.empty()) invalid_argument("the model has no input to give samples to");
}

bool SampleReader::take_sample() {
  const std::optional<Sample> sample = samples_.next ? samples_.next() : std::nullopt;
  if (!sample) return false;
  ++taken_;
  if (sample->inputs.size() != streams_.size() || (!sample->names.empty() && sample->names.size() != streams_.size())) {
    std::vector<std::string_view> names;
    for (const TensorInfo& input : model_.inputs()) names.push_back(input.name);
    invalid_argument("a sample has data for {} input(s), but the model takes '{}'; give each by its name",
                     sample->inputs.size(), fmt::join(names, "', '"));
  }
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    Stream& stream = streams_[sample->names.empty() ? i : ir::find_port(model_.inputs(), sample->names[i], "input")];
    if (!stream.waiting.empty()) invalid_argument("input '{}' is given twice", sample->names[i]);
    stream.waiting.push_back(sample->inputs[i]);
  }
  return true;
}

SampleReader::Stack SampleReader::stack_of(std::variant<TensorView, NpyFile> array, const TensorInfo& input) {
  const Shape shape = array.index() == 0 ? std::get<0>(array).shape : std::get<1>(array).shape();
  Stack stack{.array = std::move(array), .drops_axis = shape.size() == input.shape.size() + 1, .runs = 1};
  // A batch that is no multiple of the model's is given whole, for the error that names both shapes.
  const int64_t batch = input.shape.empty() ? 1 : std::max<int64_t>(input.shape[0], 1);
  const bool is_batch = shape.size() == input.shape.size() && shape.size() > 1 && shape[0] >= batch;
  if (stack.drops_axis || is_batch || (!shape.empty() && shape[0] == 0)) {
    stack.rows_per_run = stack.drops_axis ? 1 : batch;
    stack.runs = shape[0] / stack.rows_per_run;
  }
  return stack;
}

Tensor SampleReader::next_of(Stack& stack) {
  const int64_t first = stack.taken++ * stack.rows_per_run;
  Tensor part;
  if (const auto* file = std::get_if<NpyFile>(&stack.array)) {
    part = stack.rows_per_run == 0 ? file->read() : file->read(first, stack.rows_per_run);
  } else {
    TensorView view = std::get<TensorView>(stack.array);
    if (view.strides.empty()) view.strides = dense_strides(view.shape, static_cast<int64_t>(size_of(view.dtype)));
    if (view.data == nullptr || view.strides.size() != view.shape.size())
      invalid_argument("the array has no data, or not a stride for each axis");
    if (stack.rows_per_run > 0) {
      view.data = static_cast<const std::byte*>(view.data) + first * view.strides[0];
      view.shape[0] = stack.rows_per_run;
    }
    part = copy_of(view);
  }
  return stack.drops_axis ? reshape(part, {part.shape().begin() + 1, part.shape().end()}) : part;
}

void SampleReader::open_next(std::size_t input) {
  Stream& stream = streams_[input];
  const SampleInput item = std::move(stream.waiting.front());
  stream.waiting.pop_front();
  stream.stack.reset();
  stream.source.clear();
  if (const auto* view = std::get_if<TensorView>(&item)) {
    stream.stack = stack_of(*view, model_.inputs()[input]);
  } else if (const auto* image = std::get_if<Image>(&item)) {
    stream.picture = *image;
  } else {
    const auto& path = std::get<fs::path>(item);
    stream.source = path.string();
    if (std::error_code missing; is_directory(path, missing)) {
      const std::vector<fs::path> files = in_file(path, [&] { return samples_in(path); });
      stream.waiting.insert(stream.waiting.begin(), files.begin(), files.end());
    } else if (has_extension(path, {".npy"})) {
      stream.stack = stack_of(in_file(path, [&] { return NpyFile(path); }), model_.inputs()[input]);
    } else {
      stream.picture = Image::open(path);
    }
  }
}

std::optional<Tensor> SampleReader::next_for(std::size_t input) {
  Stream& stream = streams_[input];
  const TensorInfo& info = model_.inputs()[input];
  stream.picture.reset();
  while (!stream.picture && (!stream.stack || stream.stack->taken == stream.stack->runs)) {
    if (stream.waiting.empty()) return std::nullopt;
    open_next(input);
  }
  if (stream.picture) {
    if (!stream.preprocess) stream.preprocess = choose_preprocess(model_, given_, input);
    return prepare(*stream.picture, info, *stream.preprocess).tensor;
  }
  const auto place = [&] {
    return fmt::format("{}{}sample {}", stream.source, stream.source.empty() ? "" : ": ",
                       stream.source.empty() ? count_ : stream.stack->taken - 1);
  };
  return in_context(place, [&] {
    const Tensor given = next_of(*stream.stack);
    const Tensor accepted = runtime::accept_input(given, info);
    check_finite(accepted, info);
    return accepted.data() == given.data() ? reshape(given, accepted.shape()) : accepted;
  });
}

std::optional<Run> SampleReader::next() {
  do {
    Run run;
    for (std::size_t input = 0; input < streams_.size(); ++input) {
      if (std::optional<Tensor> tensor = next_for(input)) run.push_back(std::move(*tensor));
    }
    if (run.size() == streams_.size()) {
      ++count_;
      return run;
    }
    if (!run.empty()) invalid_argument("some inputs have only {} sample(s); give as many for each", count_);
  } while (take_sample());
  if (count_ == 0) {
    invalid_argument("the set of samples is empty; give a folder of pictures, or arrays such as {} for input '{}'",
                     describe(model_.inputs()[0].dtype, model_.inputs()[0].shape), model_.inputs()[0].name);
  }
  return std::nullopt;
}

int64_t SampleReader::expected_count() const {
  if (samples_.count == 0) return 0;
  const Stream& stream = streams_[0];
  return count_ + std::ssize(stream.waiting) + (stream.stack ? stream.stack->runs - stream.stack->taken : 0) +
         static_cast<int64_t>(samples_.count - std::min(taken_, samples_.count));
}

}  // namespace tercel::quantizer
