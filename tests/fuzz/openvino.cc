// A file here is the .xml, a zero byte, and the .bin.
#include <algorithm>

#include "harness.h"

namespace tercel::fuzz {
namespace {

std::size_t xml_size(std::string_view file) { return std::min(file.find('\0'), file.size()); }

}  // namespace

void consume(std::string_view file) {
  scratch_file("model.bin", file.substr(std::min(xml_size(file) + 1, file.size())));
  exercise(read(scratch_file("model.xml", file.substr(0, xml_size(file)))));
}

// Changes a number of the weights or of the XML, or drops or repeats one of its tags.
void mutate(std::string& file, Random& random) {
  std::string xml = file.substr(0, xml_size(file));
  std::string weights = file.substr(std::min(xml.size() + 1, file.size()));
  const auto choice = random() % 8;
  const std::size_t first = xml.find_first_of(choice < 2 ? "<" : "-0123456789", random() % (xml.size() + 1));
  if (choice == 2 || first == std::string::npos) {
    overwrite_number(weights, random);
  } else if (choice < 2) {
    // Up to the next of the same name, which takes a whole <dim>, <port> or <edge>.
    const std::string element = xml.substr(first, xml.find(xml.substr(first, 4), first + 1) - first);
    xml.replace(first, element.size(), choice == 0 ? "" : element + element);
  } else {
    xml.replace(first, xml.find_first_not_of("0123456789", first + 1) - first, std::to_string(awkward_number(random)));
  }
  file = xml + '\0' + weights;
}

}  // namespace tercel::fuzz
