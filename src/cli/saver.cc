#include "cli/saver.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace tercel::cli {
namespace {

namespace fs = std::filesystem;

// Names that stay inside their folder, and that differ even where a file system ignores case.
class SafeNames {
 public:
  std::string make(const std::string& wanted) {
    constexpr std::size_t kLongest = 100;
    std::string stem = wanted.empty() ? "_" : wanted.substr(0, kLongest);
    std::ranges::replace_if(stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
    if (stem[0] == '.' || stem[0] == '-') stem[0] = '_';
    int& count = counts_[lower_case(stem)];
    while (true) {
      std::string name = ++count == 1 ? stem : fmt::format("{}-{}", stem, count);
      if (taken_.insert(lower_case(name)).second) return name;
    }
  }

 private:
  std::map<std::string, int> counts_;
  std::set<std::string> taken_;
};

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(ErrorKind::kFile, "{}: the folder cannot be made: {}", folder.string(), error.message());
}

fs::path resolved(const fs::path& path) {
  std::error_code missing;
  return fs::canonical(path, missing);
}

void refuse_to_replace_inputs(const std::vector<fs::path>& outputs, const std::vector<Feed>& feeds,
                              std::string_view advice) {
  std::set<fs::path> inputs;
  for (const Feed& feed : feeds) {
    for (const std::string& file : feed.files) inputs.insert(resolved(file));
  }
  inputs.erase(fs::path());
  for (const fs::path& output : outputs) {
    if (inputs.contains(resolved(output))) {
      invalid_argument("{} is an input, and an output would replace it; give {}", output.string(), advice);
    }
  }
}

}  // namespace

Saver::Saver(const fs::path& folder, const Model& model, const std::vector<Feed>& feeds) {
  SafeNames file_names;
  for (const TensorInfo& output : model.outputs()) files_.push_back(file_names.make(output.name) + ".npy");
  SafeNames folder_names;
  std::vector<fs::path> paths;
  for (const Feed& feed : feeds) {
    folders_.push_back(feeds.size() == 1 ? folder : folder / folder_names.make(fs::path(feed.title).stem()));
    for (const std::string& file : files_) paths.push_back(folders_.back() / file);
  }
  refuse_to_replace_inputs(paths, feeds, "--save another folder");
  make_folder(folder);
}

std::vector<fs::path> drawing_paths(const fs::path& target, const std::vector<Feed>& feeds) {
  std::error_code ignored;
  const bool is_folder = !target.has_extension() || fs::is_directory(target, ignored);
  if (!is_folder && feeds.size() > 1) {
    invalid_argument("there are {} pictures, but {} is one file; give --draw a folder", feeds.size(), target.string());
  }
  SafeNames names;
  std::vector<fs::path> paths;
  for (const Feed& feed : feeds)
    paths.push_back(is_folder ? target / (names.make(fs::path(feed.title).stem()) + ".jpg") : target);
  refuse_to_replace_inputs(paths, feeds, "--draw another name");
  if (paths[0].has_parent_path()) make_folder(paths[0].parent_path());
  return paths;
}

std::vector<fs::path> Saver::save(std::size_t run, const Outputs& outputs) const {
  make_folder(folders_[run]);
  std::vector<fs::path> paths;
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].save(paths.emplace_back(folders_[run] / files_[i]));
  return paths;
}

}  // namespace tercel::cli
