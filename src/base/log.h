// Warnings: things that the user should know, and that do not stop the work.
#pragma once

#include <string_view>

namespace tercel {

void warn(std::string_view message);

}  // namespace tercel
