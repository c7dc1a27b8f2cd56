#include "harness.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "base/tensor.h"
#include "tercel/inspect.h"
#include "tercel/model.h"
#include "tercel/system.h"

namespace tercel::fuzz {
namespace {

constexpr int64_t kMostElements = 20'000;
constexpr int64_t kMostWork = 500'000;

// While a file is consumed, memory runs out early, so that no time goes to tensors that are large but within the
// limits.
constexpr std::size_t kLargestAllocation = 4 << 20;
thread_local std::size_t largest_allocation = SIZE_MAX;

// Small numbers of both signs, which are often valid as indices and lengths.
Tensor small_numbers(DType dtype, const Shape& shape) {
  std::vector<std::int8_t> numbers(element_count(shape));
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<std::int8_t>((i * 3 + 2) % 5 - 1);
  return cast(make_tensor(numbers, shape), dtype);
}

void plan_and_run(const Model& model) {
  Shapes shapes;
  std::vector<Tensor> tensors;
  for (const TensorInfo& input : model.inputs()) {
    Shape shape = input.shape;
    std::ranges::replace(shape, kFreeAxis, 4);
    if (element_count(shape) > kMostElements) return;
    tensors.push_back(small_numbers(input.dtype, shape));
    shapes[input.name] = shape;
  }
  const PlanSummary plan = model.plan(shapes);
  const auto is_large = [](const Step& step) { return step.macs > kMostWork || step.bytes > kMostWork; };
  if (plan.working_bytes > kMostWork || std::ranges::any_of(plan.steps, is_large)) return;
  const std::vector<TensorView> views(tensors.begin(), tensors.end());
  model.run(views, {.timeout = Seconds(0.2)});
}

struct ScratchFolder {
  std::string path = std::filesystem::temp_directory_path() / "tercel-fuzz-XXXXXX";
  ScratchFolder() {
    if (mkdtemp(path.data()) == nullptr) std::abort();
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path); }
};

}  // namespace

void attempt(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error&) {           // NOLINT(bugprone-empty-catch)
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): see kLargestAllocation
  }
}

void exercise(const Graph& graph) {
  const Summary summary = inspect(graph, {.threads = 1});
  if (!summary.unsupported.empty()) return;
  for (const char* device : {"cpu", "reference"}) {
    attempt([&] { plan_and_run(load(graph, {.device = device, .threads = 1})); });
  }
}

std::int64_t awkward_number(Random& random) {
  if (random() % 3 != 0) return static_cast<std::int64_t>(random() % 14) - 4;
  constexpr std::array kBits = {7, 8, 15, 16, 20, 30, 31, 32, 40, 62, 63};
  const std::uint64_t edge = (std::uint64_t{1} << kBits[random() % kBits.size()]) + random() % 3 - 1;
  return static_cast<std::int64_t>(random() % 4 == 0 ? -edge : edge);
}

void overwrite_number(std::string& bytes, Random& random) {
  const std::size_t size = random() % 2 == 0 ? 4 : 8;
  const std::int64_t number = awkward_number(random);
  if (bytes.size() >= size) std::memcpy(&bytes[random() % (bytes.size() / size) * size], &number, size);
}

std::filesystem::path scratch_file(std::string_view name, std::string_view contents) {
  static const ScratchFolder kFolder;
  std::filesystem::path path = std::filesystem::path(kFolder.path) / name;
  std::filesystem::remove(path);  // faster than truncating it, which makes ext4 flush
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

}  // namespace tercel::fuzz

// NOLINTBEGIN(readability-identifier-naming): the names are those of the tools
extern "C" {

TERCEL_API const char* __asan_default_options() { return "quarantine_size_mb=32:malloc_context_size=8:handle_abort=1"; }

// The linker sends operator new and posix_memalign here.
void* __real__Znwm(std::size_t size);
void* __wrap__Znwm(std::size_t size) {
  if (size > tercel::fuzz::largest_allocation) throw std::bad_alloc();
  return __real__Znwm(size);
}
int __real_posix_memalign(void** memory, std::size_t alignment, std::size_t size);
int __wrap_posix_memalign(void** memory, std::size_t alignment, std::size_t size) {
  return size > tercel::fuzz::largest_allocation ? ENOMEM : __real_posix_memalign(memory, alignment, size);
}

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  tercel::fuzz::Random random(seed);
  if (random() % 3 == 0) return LLVMFuzzerMutate(data, size, most);
  std::string file(data, data + size);
  tercel::fuzz::mutate(file, random);
  return file.copy(reinterpret_cast<char*>(data), most);
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  tercel::set_log_handler([](std::string_view /*warning*/) {});
  tercel::fuzz::largest_allocation = tercel::fuzz::kLargestAllocation;
  tercel::fuzz::attempt([&] { tercel::fuzz::consume({reinterpret_cast<const char*>(data), size}); });
  tercel::fuzz::largest_allocation = SIZE_MAX;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
