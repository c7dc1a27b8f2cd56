// The system's OpenCL library, which is loaded when it is first used, and its devices.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "backends/opencl/programs/sources.h"

namespace tercel::opencl {

// clang-format off
#define TERCEL_OPENCL_FUNCTIONS(X) \
  X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clCreateContext) X(clReleaseContext) \
  X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clBuildProgram) X(clGetProgramBuildInfo) \
  X(clGetProgramInfo) X(clReleaseProgram) X(clCreateKernel) X(clSetKernelArg) X(clReleaseKernel) \
  X(clCreateCommandQueue) X(clReleaseCommandQueue) X(clCreateBuffer) X(clReleaseMemObject) X(clEnqueueMapBuffer) \
  X(clEnqueueUnmapMemObject) X(clEnqueueWriteBuffer) X(clEnqueueReadBuffer) X(clEnqueueNDRangeKernel) X(clFlush) \
  X(clFinish) X(clGetEventInfo) X(clGetEventProfilingInfo) X(clReleaseEvent)
// clang-format on

struct Api {
#define TERCEL_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  TERCEL_OPENCL_FUNCTIONS(TERCEL_MEMBER)
#undef TERCEL_MEMBER
};

// False in the child of a process that has loaded OpenCL, where no driver may be called.
bool owns_drivers();
void refuse_fork_child();

// `library` is a file name or a path. Empty: the system's.
Api load_api(const std::string& library = {});

// An OpenCL object, with the function that releases it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int(CL_API_CALL*)(Handle)>;

// Safe for any number of threads.
class Device {
 public:
  Device(const Api& api, cl_device_id id, int number);

  const Api& api() const { return api_; }
  cl_device_id id() const { return id_; }
  // Such as "opencl:0 (Mali-G610 r0p0)".
  const std::string& name() const { return name_; }
  // Division and square roots are rounded correctly, as on a CPU.
  bool divides_exactly() const { return divides_exactly_; }
  int compute_units() const { return compute_units_; }
  int64_t largest_buffer() const { return largest_buffer_; }

  // Throws unless `status` is success. `action` is such as "copy an input".
  void check(cl_int status, std::string_view action) const;
  // Calls a function that makes an object, and takes a place for its status last.
  template <class Handle, class Create, class... Args>
  Owned<Handle> create(std::string_view action, cl_int(CL_API_CALL* release)(Handle), Create function,
                       Args... args) const {
    cl_int status = CL_SUCCESS;
    Owned<Handle> object(function(args..., &status), release);
    check(status, action);
    return object;
  }

  cl_context context();
  // Built once. `cache` is a folder that keeps binaries from one process to the next, or empty.
  cl_program program(Program program, const std::filesystem::path& cache);

 private:
  Owned<cl_program> build(const std::string& source, const std::filesystem::path& cache);

  Api api_;
  cl_device_id id_;
  std::string name_;
  bool divides_exactly_;
  int compute_units_;
  int64_t largest_buffer_;
  std::recursive_mutex mutex_;
  Owned<cl_context> context_{nullptr, nullptr};
  std::map<Program, Owned<cl_program>> programs_;
};

using Devices = std::vector<std::shared_ptr<Device>>;

// GPUs come first. Never empty.
Devices find_devices(const Api& api);
// The same, found once for each library.
Devices shared_devices(const std::string& library = {});

}  // namespace tercel::opencl
