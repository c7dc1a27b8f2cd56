// The seam between capture and each kind of source. The modules include it, so all that it needs is in headers.
#pragma once

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "tercel/camera.h"
#include "tercel/devices.h"

namespace tercel {

// The arguments of an Image, which a module cannot make itself.
struct Pixels {
  std::vector<Plane> planes;
  Size size;
  PixelFormat format = PixelFormat::kRgb;
  PixelEncoding encoding;
  std::shared_ptr<const void> owner;  // may outlive its source, and be released on any thread
  bool scarce = false;                // the source needs this memory back at once
};

struct Grab {
  enum class Status : std::uint8_t { kNothing, kWhole, kIncomplete, kEnd };

  Status status = Status::kNothing;
  std::variant<Pixels, Image> picture;
  std::optional<std::uint64_t> id;  // the source's own count
  Seconds age{};                    // since it was captured
  std::optional<double> position;   // in a file
  std::filesystem::path file;
  std::string damage;  // names a file, and what is wrong with it
};

// One connection. `grab` is called on one thread, and the rest on any, meanwhile.
class Source {
 public:
  virtual ~Source() = default;

  // Waits about a twentieth of a second at most. Throws if the connection has failed.
  virtual Grab grab() = 0;
  // Its frames come whether or not they are taken, and it is opened again if it fails.
  virtual bool live() const = 0;
  // Its frames wait for a trigger, so that silence is no fault.
  virtual bool triggered() const { return false; }
  virtual std::optional<double> frame_rate() const = 0;
  // What was found amiss when it was opened.
  virtual std::vector<std::string> advice() const { return {}; }
  // What to try if frames are lost.
  virtual std::string remedy() const { return {}; }

  virtual Setting feature(const std::string& name) { unsupported("this source has no feature '{}'", name); }
  virtual void set_feature(const std::string& name, const Setting& /*value*/) {
    unsupported("'{}' cannot be set while this source runs", name);
  }
  virtual void execute(const std::string& command) { unsupported("this source has no command '{}'", command); }
};

inline std::string text_of(const Setting& value) {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

inline double number_of(std::string_view name, const Setting& value) {
  const std::string text = text_of(value);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number)) {
    invalid_argument("{} is '{}'; give a number", name, text);
  }
  return number;
}

inline double number_of(std::string_view name, const Setting& value, double least, double most) {
  const double number = number_of(name, value);
  if (number < least || number > most) invalid_argument("{} is {}; give {} to {}", name, number, least, most);
  return number;
}

inline int count_of(std::string_view name, const Setting& value, int least, int most) {
  const double number = number_of(name, value, least, most);
  if (number != std::floor(number)) invalid_argument("{} is {}; give a whole number", name, number);
  return static_cast<int>(number);
}

inline bool truth_of(std::string_view name, const Setting& value) {
  const std::string text = text_of(value);
  if (text == "true" || text == "True" || text == "1") return true;
  if (text == "false" || text == "False" || text == "0") return false;
  invalid_argument("{} is '{}'; give true or false", name, text);
}

// Options by name. Each reader takes out those that it knows, so that the last can refuse the rest.
class Options {
 public:
  Options() = default;
  explicit Options(const std::map<std::string, Setting>& given) {
    for (const auto& [name, value] : given) {
      std::string plain = name;
      for (char& letter : plain) letter = letter == '-' ? '_' : letter;
      rest_[plain] = value;
    }
  }

  std::optional<Setting> take(const std::string& name) {
    known_.push_back(name);
    auto entry = rest_.extract(name);
    return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
  }
  std::optional<double> number(const std::string& name, double least, double most) {
    const auto value = take(name);
    return value ? std::optional(number_of(name, *value, least, most)) : std::nullopt;
  }
  std::optional<int> count(const std::string& name, int least, int most) {
    const auto value = take(name);
    return value ? std::optional(count_of(name, *value, least, most)) : std::nullopt;
  }
  std::optional<bool> truth(const std::string& name) {
    const auto value = take(name);
    return value ? std::optional(truth_of(name, *value)) : std::nullopt;
  }

  void refuse_rest() const {
    if (rest_.empty()) return;
    invalid_argument("this source has no option '{}'; it has {}", rest_.begin()->first, fmt::join(known_, ", "));
  }

 private:
  std::map<std::string, Setting> rest_;
  std::vector<std::string> known_;
};

struct Address {
  enum class Kind : std::uint8_t { kPictures, kVideoFile, kUrl, kPipeline, kV4l2, kLibcamera, kTest, kAravis };

  Kind kind = Kind::kPictures;
  std::string place;  // a path, a URL without its user, a pipeline or a camera's name; may be empty for any camera
  std::string user;
  std::string password;
};

// All that it takes to open a source, and to open it again.
struct Connection {
  Address address;
  Features features;
  Options options;
};

// The interface of a module.
class Driver {
 public:
  virtual ~Driver() = default;
  virtual std::string version() const = 0;
  virtual std::vector<CameraInfo> cameras() const = 0;
  // Names the camera in `connection`, if it was left open, so that the same one is found again.
  virtual std::unique_ptr<Source> open(Connection& connection) const = 0;
};

class Encoder {
 public:
  virtual ~Encoder() = default;
  virtual void write(const void* rgb, Size size, std::shared_ptr<const void> owner, double position) = 0;
  virtual void finish() = 0;
};

class VideoDriver : public Driver {
 public:
  // `container` is an extension such as ".mp4". If it is empty, `place` is a pipeline.
  virtual std::unique_ptr<Encoder> encoder(const std::string& place, const std::string& container,
                                           double frame_rate) const = 0;
};

}  // namespace tercel
