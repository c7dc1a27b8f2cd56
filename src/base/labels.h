// The text of a label file, whether it stands alone or is inside a model.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tercel {

// The format is that of `read_labels`. Text with no label in it is refused.
std::vector<std::string> parse_labels(std::string_view text);

}  // namespace tercel
