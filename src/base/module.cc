#include "base/module.h"

#include <dlfcn.h>

#include "base/error.h"
#include "tercel/system.h"

namespace tercel {

const void* load_module(const ModuleInfo& module) {
  const std::string file = fmt::format("libtercel-{}.so", module.name);
  // The loader reads $ORIGIN as the folder of the object that calls it. The handle is never closed: GLib's types, for
  // one, cannot be unloaded.
  void* handle = dlopen(("$ORIGIN/" + file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    const std::string reason = dlerror();  // NOLINT(concurrency-mt-unsafe): each thread has its own
    if (reason.find(file + ": cannot open") != std::string::npos) {
      unsupported(
          "this needs {}, and Tercel was built without it; run `sudo apt-get install {} {}`, then build or "
          "install Tercel again",
          module.library, module.build_packages, module.packages);
    }
    unsupported("this needs {}, which cannot be loaded ({}); run `sudo apt-get install {}`", module.library, reason,
                module.packages);
  }
  const auto* entry = static_cast<const ModuleEntry*>(dlsym(handle, "tercel_module"));
  if (entry == nullptr || entry->version != version()) {
    unsupported("{} is not from Tercel {}; install Tercel again", file, version());
  }
  return entry->interface();
}

}  // namespace tercel
