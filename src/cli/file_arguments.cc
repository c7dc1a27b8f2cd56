#include "cli/file_arguments.h"

#include <unistd.h>

#include "base/error.h"

namespace tercel::cli {

Samples samples_named(const std::vector<std::string>& arguments, const Graph& graph) {
  const bool one_input = graph.inputs().size() == 1;
  std::vector<Sample> samples;
  for (const std::string& argument : arguments) {
    if (one_input || samples.empty()) samples.emplace_back();
    // Both a name and a path may hold "=".
    std::error_code missing;
    std::size_t equals = std::filesystem::exists(argument, missing) ? std::string::npos : argument.rfind('=');
    while (equals != std::string::npos && !std::filesystem::exists(argument.substr(equals + 1), missing))
      equals = equals > 0 ? argument.rfind('=', equals - 1) : std::string::npos;
    if (equals != std::string::npos) samples.back().names.push_back(argument.substr(0, equals));
    samples.back().inputs.emplace_back(std::filesystem::path(argument.substr(equals + 1)));
  }
  return samples;
}

void check_target(const std::string& target, std::string_view option, const std::vector<std::string>& sources) {
  std::error_code missing;
  for (const std::string& source : sources) {
    if (std::filesystem::equivalent(target, source, missing))
      invalid_argument("{} is read by this command, and the result would replace it; give {} another file", source,
                       option);
  }
  if (std::filesystem::is_directory(target, missing))
    fail(ErrorKind::kFile, "{}: this is a folder; give {} a file", target, option);
  if (access((std::filesystem::path(target).parent_path() / ".").c_str(), W_OK) != 0)
    fail(ErrorKind::kFile, "{}: cannot be written: {}", target, std::generic_category().message(errno));
}

}  // namespace tercel::cli
