// Optional libraries. Each sits behind a small shared object beside Tercel's own, which links to the system's copy and
// is loaded on first use. A module calls nothing in Tercel: it has only what headers define.
#pragma once

#include <string_view>

#include "tercel/error.h"

namespace tercel {

struct ModuleInfo {
  std::string_view name;            // as in libtercel-NAME.so
  std::string_view library;         // for people
  std::string_view packages;        // Debian's, to run it
  std::string_view build_packages;  // and to build it
};

// The module's interface, which lasts as long as the process. The error says what to install.
const void* load_module(const ModuleInfo& module);

// What a module exports, as `tercel_module`.
struct ModuleEntry {
  const char* version;  // of Tercel: the interface is not stable
  const void* (*interface)();
};

}  // namespace tercel

// Makes the one object of type `Type`, which derives from `Interface`, the module's interface.
#define TERCEL_MODULE(Interface, Type)                   \
  static const void* tercel_module_interface() {         \
    static const Interface* const kInterface = new Type; \
    return kInterface;                                   \
  }                                                      \
  extern "C" TERCEL_API const tercel::ModuleEntry tercel_module = {TERCEL_VERSION, tercel_module_interface}
