#include "backends/opencl/driver.h"

#include <dlfcn.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "base/file.h"

namespace tercel::opencl {
namespace {

constexpr std::string_view kDriverAdvice =
    "install the GPU's OpenCL driver, and see that `clinfo` lists it; or give device=\"cpu\"";

template <class T>
T device_number(const Api& api, cl_device_id id, cl_device_info what) {
  T number{};
  api.clGetDeviceInfo(id, what, sizeof number, &number, nullptr);
  return number;
}

// `query(size, text, needed size)` is one of OpenCL's functions that give text.
template <class Query>
std::string queried_text(const Query& query) {
  std::size_t size = 0;
  query(0, nullptr, &size);
  std::string text(size, '\0');
  query(size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

std::string device_text(const Api& api, cl_device_id id, cl_device_info what) {
  return queried_text([&](auto... rest) { api.clGetDeviceInfo(id, what, rest...); });
}

std::string digest(std::string_view bytes) { return fmt::format("{:016x}", XXH64(bytes.data(), bytes.size(), 0)); }

// A cached file is a digest, and then the binary. Drivers trust what they are given, so a damaged one must not reach
// them. Empty if there is no sound one.
std::string read_binary(const std::filesystem::path& path) {
  try {
    const SharedBytes file = read_file(path);
    const std::string_view binary = file.text().substr(std::min(file.size, digest({}).size()));
    if (file.text().starts_with(digest(binary))) return std::string(binary);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the program is built instead
  }
  return {};
}

void save_binary(const Api& api, cl_program program, const std::filesystem::path& path) {
  std::size_t size = 0;
  api.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
  std::string binary(size, '\0');
  char* data = binary.data();
  if (size == 0 ||
      api.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data, static_cast<void*>(&data), nullptr) != CL_SUCCESS)
    return;
  try {
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    write_file(path, {digest(binary), binary});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a read-only system builds its programs each time
  }
}

}  // namespace

bool owns_drivers() {
  static const pid_t kOwner = getpid();
  return getpid() == kOwner;
}

void refuse_fork_child() {
  if (owns_drivers()) return;
  fail(ErrorKind::kDevice,
       "OpenCL was in use before this process was forked, and drivers do not survive that; load models after the "
       "fork, or start processes with \"spawn\"");
}

Api load_api(const std::string& library) {
  refuse_fork_child();
  // Drivers start threads, so the handle is never closed.
  const std::string name = library.empty() ? "libOpenCL.so.1" : library;
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    fail(ErrorKind::kDevice, "OpenCL cannot be loaded ({}); run `sudo apt-get install ocl-icd-libopencl1`, {}",
         dlerror(), kDriverAdvice);  // NOLINT(concurrency-mt-unsafe): each thread has its own
  }
  const auto find = [&](const char* function) {
    void* address = dlsym(handle, function);
    if (address == nullptr) fail(ErrorKind::kDevice, "{} is no OpenCL library: it lacks {}", name, function);
    return address;
  };
#define TERCEL_FIND(function) reinterpret_cast<decltype(Api::function)>(find(#function)),
  return {TERCEL_OPENCL_FUNCTIONS(TERCEL_FIND)};
#undef TERCEL_FIND
}

Device::Device(const Api& api, cl_device_id id, int number)
    : api_(api),
      id_(id),
      name_(fmt::format("opencl:{} ({})", number, device_text(api, id, CL_DEVICE_NAME))),
      divides_exactly_((device_number<cl_device_fp_config>(api, id, CL_DEVICE_SINGLE_FP_CONFIG) &
                        CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0),
      compute_units_(static_cast<int>(device_number<cl_uint>(api, id, CL_DEVICE_MAX_COMPUTE_UNITS))),
      // Kernels count bytes in ints.
      largest_buffer_(static_cast<int64_t>(
          std::min<cl_ulong>(device_number<cl_ulong>(api, id, CL_DEVICE_MAX_MEM_ALLOC_SIZE), CL_INT_MAX))) {}

void Device::check(cl_int status, std::string_view action) const {
  if (status == CL_SUCCESS) return;
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) {
    fail(ErrorKind::kLimit, "{} has too little memory to {}; unload other models, or use a smaller input", name_,
         action);
  }
  fail(ErrorKind::kDevice, "{} failed to {} (OpenCL error {}); see the system's log, or give device=\"cpu\"", name_,
       action, status);
}

cl_context Device::context() {
  const std::lock_guard lock(mutex_);
  if (context_ == nullptr)
    context_ = create("start", api_.clReleaseContext, api_.clCreateContext, nullptr, 1, &id_, nullptr, nullptr);
  return context_.get();
}

cl_program Device::program(Program program, const std::filesystem::path& cache) {
  const std::lock_guard lock(mutex_);
  if (!programs_.contains(program)) programs_.emplace(program, build(source_of(program), cache));
  return programs_.at(program).get();
}

Owned<cl_program> Device::build(const std::string& source, const std::filesystem::path& cache) {
  const std::string flags = divides_exactly_ ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
  const auto compile = [&](const Owned<cl_program>& program) {
    return api_.clBuildProgram(program.get(), 1, &id_, flags.c_str(), nullptr, nullptr);
  };
  std::string identity = source + flags;
  for (const cl_device_info what : {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION})
    identity += device_text(api_, id_, what);
  const std::filesystem::path path = cache / digest(identity);

  if (const std::string binary = cache.empty() ? "" : read_binary(path); !binary.empty()) {
    const std::size_t size = binary.size();
    const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
    Owned<cl_program> program(api_.clCreateProgramWithBinary(context(), 1, &id_, &size, &data, nullptr, nullptr),
                              api_.clReleaseProgram);
    if (program != nullptr && compile(program) == CL_SUCCESS) return program;
  }

  const char* text = source.c_str();
  Owned<cl_program> program =
      create("take a program", api_.clReleaseProgram, api_.clCreateProgramWithSource, context(), 1, &text, nullptr);
  if (const cl_int status = compile(program); status != CL_SUCCESS) {
    constexpr std::size_t kLongestLog = 2000;
    const std::string log = queried_text(
        [&](auto... rest) { api_.clGetProgramBuildInfo(program.get(), id_, CL_PROGRAM_BUILD_LOG, rest...); });
    fail(ErrorKind::kDevice,
         "{} failed to build a kernel (OpenCL error {}); update its driver, or give device=\"cpu\". It says: {}", name_,
         status, log.substr(0, kLongestLog));
  }
  if (!cache.empty()) save_binary(api_, program.get(), path);
  return program;
}

Devices find_devices(const Api& api) {
  const auto list = [&]<class T>(T, const auto& query) {
    cl_uint count = 0;
    if (query(0, nullptr, &count) != CL_SUCCESS) return std::vector<T>();
    std::vector<T> items(count);
    if (query(count, items.data(), nullptr) != CL_SUCCESS) items.clear();
    return items;
  };
  std::vector<cl_device_id> ids;
  for (cl_platform_id platform : list(cl_platform_id{}, api.clGetPlatformIDs)) {
    const auto query = [&](auto... rest) { return api.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, rest...); };
    std::ranges::copy(list(cl_device_id{}, query), std::back_inserter(ids));
  }
  if (ids.empty()) fail(ErrorKind::kDevice, "OpenCL finds no device; {}", kDriverAdvice);
  Devices devices;
  for (const bool gpus : {true, false}) {
    for (cl_device_id id : ids) {
      if (((device_number<cl_device_type>(api, id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0) == gpus)
        devices.push_back(std::make_shared<Device>(api, id, static_cast<int>(devices.size())));
    }
  }
  return devices;
}

Devices shared_devices(const std::string& library) {
  refuse_fork_child();
  static std::mutex mutex;
  static auto* const kFound = new std::map<std::string, Devices>;  // drivers may be gone before destructors run
  const std::lock_guard lock(mutex);
  if (!kFound->contains(library)) kFound->emplace(library, find_devices(load_api(library)));
  return kFound->at(library);
}

}  // namespace tercel::opencl
