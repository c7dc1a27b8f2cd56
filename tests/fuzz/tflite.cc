#include "harness.h"

namespace tercel::fuzz {

void consume(std::string_view file) { exercise(read(as_bytes(file))); }

void mutate(std::string& file, Random& random) { overwrite_number(file, random); }

}  // namespace tercel::fuzz
