// A folder of pictures as a source.
#include <algorithm>

#include "capture/address.h"
#include "capture/drivers.h"

namespace tercel {
namespace {

namespace fs = std::filesystem;

// Each run of digits gets its length in front, so that "frame2" sorts before "frame10", and "09" before "10".
std::string counting_order(const std::string& name) {
  std::string key;
  for (std::size_t i = 0; i < name.size();) {
    const std::size_t end = std::min(name.find_first_not_of("0123456789", i), name.size());
    if (end == i) {
      key += name[i++];
      continue;
    }
    const std::size_t first = std::min(name.find_first_not_of('0', i), end);
    key += fmt::format("{:03}{}", end - first, name.substr(first, end - first));
    i = end;
  }
  return key;
}

std::vector<fs::path> pictures_in(const fs::path& place) {
  std::error_code error;
  if (!fs::is_directory(place, error)) return {place};
  std::vector<std::pair<std::string, fs::path>> found;
  for (fs::directory_iterator entry(place, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    std::error_code ignored;
    if (name.starts_with('.') || !is_picture_name(name) || entry->is_directory(ignored)) continue;
    found.emplace_back(counting_order(name), entry->path());
  }
  if (error) fail(ErrorKind::kFile, "cannot be read: {}", error.message());
  if (found.empty()) invalid_argument("this folder has no .jpg, .jpeg, .png or .bmp file; subfolders are not read");
  std::ranges::sort(found);
  std::vector<fs::path> paths;
  for (auto& [key, path] : found) paths.push_back(std::move(path));
  return paths;
}

class Pictures final : public Source {
 public:
  explicit Pictures(Connection connection)
      : paths_(pictures_in(connection.address.place)),
        rate_(connection.options.number("fps", 0.001, 10000).value_or(30)) {
    connection.options.refuse_rest();
    if (!connection.features.empty()) invalid_argument("pictures have no feature '{}'", connection.features[0].first);
  }

  Grab grab() override {
    if (next_ == paths_.size()) return {.status = Grab::Status::kEnd};
    Grab grab{.status = Grab::Status::kWhole, .position = static_cast<double>(next_) / rate_, .file = paths_[next_]};
    ++next_;
    try {
      grab.picture = Image::open(working_folder_ / grab.file);
    } catch (const Error& error) {
      grab.status = Grab::Status::kIncomplete;
      grab.damage = error.what();
    }
    return grab;
  }

  bool live() const override { return false; }
  std::optional<double> frame_rate() const override { return rate_; }

 private:
  std::vector<fs::path> paths_;
  fs::path working_folder_ = paths_[0].is_absolute() ? fs::path() : fs::current_path();  // the process may move on
  double rate_;
  std::size_t next_ = 0;
};

}  // namespace

std::unique_ptr<Source> open_pictures(const Connection& connection) { return std::make_unique<Pictures>(connection); }

}  // namespace tercel
