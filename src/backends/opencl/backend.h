// GPUs, through OpenCL 1.2.
#pragma once

#include <map>

#include "backends/partition.h"

namespace tercel::opencl {

struct Settings;

// True for "opencl", and for whatever starts with "opencl:".
bool is_device_name(std::string_view device);

// `device` is "opencl", or that with numbers, such as "opencl:1" or "opencl:0,1".
Settings settings_for(std::string_view device, const std::map<std::string, std::string>& device_options,
                      std::string_view precision);

// Both give the nodes that have no kernel to the CPU.
std::unique_ptr<Backend> make_backend(Settings settings, const BackendOptions& options);
std::unique_ptr<Backend> make_backend(std::string_view device, const std::map<std::string, std::string>& device_options,
                                      const BackendOptions& options);

// Such as "opencl:0 (Mali-G610 r0p0)". Throws if there is none.
std::vector<std::string> device_names();

}  // namespace tercel::opencl
