// What makes a Preprocess valid.
#pragma once

#include "tercel/preprocess.h"

namespace tercel {

// Refuses numbers that mean nothing, such as a std of 0.
void check_preprocess(const Preprocess& preprocess);

}  // namespace tercel
