// A task's result, for people.
#pragma once

#include <string>

#include "tercel/results.h"

namespace tercel::cli {

// Whole lines: one for each thing that was found, starting with its score.
std::string result_text(const Result& result);

}  // namespace tercel::cli
