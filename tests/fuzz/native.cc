#include <cstring>

#include "formats/native/header.h"
#include "harness.h"
#include "tercel/compare.h"
#include "tercel/inspect.h"

namespace tercel::fuzz {

// The file is given the size and the checksum that it needs, or no change would get past those.
void consume(std::string_view file) {
  std::string sealed(file);
  if (native::Header header; sealed.size() >= sizeof(header)) {
    std::memcpy(&header, sealed.data(), sizeof(header));
    header.file_bytes = sealed.size();
    std::memcpy(sealed.data(), &header, sizeof(header));
    header.checksum = native::checksum_of(std::array{std::string_view(sealed)});
    std::memcpy(sealed.data(), &header, sizeof(header));
  }
  const Graph graph = read(as_bytes(sealed));
  outline(graph);
  attempt([&] { recorded_noise(graph); });
  exercise(graph);
}

void mutate(std::string& file, Random& random) { overwrite_number(file, random); }

}  // namespace tercel::fuzz
