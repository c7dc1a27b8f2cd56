#include "capture/address.h"

#include <algorithm>

#include "base/text.h"

namespace tercel {
namespace {

constexpr auto kNone = std::string_view::npos;

std::string percent_decoded(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = text.data() + i + 1;
    if (text[i] == '%' && i + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      result += static_cast<char>(byte);
      i += 2;
    } else {
      result += text[i];
    }
  }
  return result;
}

// The length of "USER:PASSWORD" or "USER" at the start of what follows "://", or 0. People paste passwords unescaped,
// so one may hold any character, and ends at the last '@'.
std::size_t user_length(std::string_view rest) {
  const std::size_t at = rest.rfind('@');
  if (at == kNone || rest.starts_with('[')) return 0;
  const std::size_t path = rest.find_first_of("/?#");
  const std::size_t colon = rest.find(':');
  if (path == kNone || at < path) return at;
  if (colon > path) return 0;
  const bool port = colon + 1 < path && rest.find_first_not_of("0123456789", colon + 1) == path;
  return port ? 0 : at;
}

std::string without_url_passwords(std::string_view text) {
  std::string result;
  for (std::size_t start = text.find("://"); start != kNone; start = text.find("://")) {
    result += text.substr(0, start + 3);
    text.remove_prefix(start + 3);
    // What may be a port and a path may as well be a password, so here it counts as one.
    const std::string_view url = text.substr(0, std::min({text.find("://"), text.find(" ! "), text.find('\n')}));
    const std::size_t colon = url.find(':');
    const std::size_t at = url.rfind('@');
    if (at == kNone || colon > at || colon > url.find_first_of("/ ") || url.substr(colon).starts_with(": ")) continue;
    result += fmt::format("{}:***", url.substr(0, colon));
    text.remove_prefix(at);
  }
  return result + std::string(text);
}

// Where the value at the start of `text` ends, in a query or a pipeline.
std::size_t value_length(std::string_view text) {
  const bool quoted = text.starts_with('"') || text.starts_with('\'');
  for (std::size_t i = quoted ? 1 : 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (quoted ? text[i] == text[0] : text[i] == '&' || text[i] == ' ' || text[i] == '\n') {
      return quoted ? i + 1 : i;
    }
  }
  return text.size();
}

}  // namespace

std::string without_passwords(std::string_view text) {
  constexpr std::array kSecrets = {"pass", "passwd", "password", "passphrase", "pas",  "pw",
                                   "pwd",  "token",  "secret",   "key",        "auth", "signature"};
  if (text.find("://") == kNone && text.find("gst:") == kNone && text.find(" ! ") == kNone) return std::string(text);
  std::string result = without_url_passwords(text);
  for (std::size_t equals = result.find('='); equals != kNone; equals = result.find('=', equals + 1)) {
    const std::size_t end = equals == 0 ? 0 : result.find_last_not_of(' ', equals - 1) + 1;
    const std::size_t length = std::min<std::size_t>(end, 16);
    const std::string name = lower_case(std::string_view(result).substr(end - length, length));
    if (std::ranges::none_of(kSecrets, [&](const char* secret) { return name.ends_with(secret); })) continue;
    const std::size_t value = std::min(result.find_first_not_of(' ', equals + 1), result.size());
    result.replace(value, value_length(std::string_view(result).substr(value)), "***");
  }
  return result;
}

std::string shown_name(const std::string& source, const Address& address) {
  if (address.kind == Address::Kind::kPictures || address.kind == Address::Kind::kVideoFile) return source;
  if (address.password.empty()) return without_passwords(source);
  std::string url = address.place;
  return without_passwords(url.insert(url.find("://") + 3, address.user + ":***@"));
}

bool is_picture_name(const std::filesystem::path& path) {
  const std::string extension = lower_extension(path);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png" || extension == ".bmp";
}

std::optional<std::string> pipeline_in(const std::string& text) {
  for (const std::string_view prefix : {"gst://", "gst:"}) {
    if (text.starts_with(prefix)) return text.substr(prefix.size());
  }
  // A pipeline starts with an element's name, so that no path or URL is taken for one.
  const std::size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-");
  const bool element = end != 0 && end != kNone && text[end] == ' ';
  return element && text.find(" ! ") != kNone ? std::optional(text) : std::nullopt;
}

Address parse_address(const std::string& source) {
  namespace fs = std::filesystem;
  using Kind = Address::Kind;
  if (source.empty() || source.find('\0') != kNone) invalid_argument("give a folder, a video file, a URL or a camera");
  std::error_code ignored;
  const fs::file_status status = fs::status(source, ignored);
  if (fs::is_character_file(status)) return {Kind::kV4l2, source};
  if (fs::exists(status)) {
    const bool pictures = fs::is_directory(status) || is_picture_name(source);
    return {pictures ? Kind::kPictures : Kind::kVideoFile, source};
  }
  if (const auto pipeline = pipeline_in(source)) return {Kind::kPipeline, *pipeline};
  if (source.find_first_not_of("0123456789") == kNone) return {Kind::kV4l2, "/dev/video" + source};

  const std::size_t mark = source.find("://");
  if (mark == kNone) {
    fail(ErrorKind::kNotFound,
         "no such file, folder or device; check the path, or see `tercel devices` for the cameras that there are");
  }
  const std::string scheme = lower_case(source.substr(0, mark));
  const std::string rest = source.substr(mark + 3);
  if (scheme == "file") return parse_address("/" + percent_decoded(rest.substr(rest.find('/') + 1)));
  if (scheme == "aravis") return {Kind::kAravis, rest};
  if (scheme == "libcamera") return {Kind::kLibcamera, rest};
  if (scheme == "v4l2") return {Kind::kV4l2, rest.empty() ? "/dev/video0" : rest};
  if (scheme == "test") return {Kind::kTest, rest};

  // GStreamer's own log shows the URL, so it gets the user and the password apart from that.
  const std::size_t length = scheme.starts_with("rtsp") || scheme.starts_with("http") ? user_length(rest) : 0;
  if (length == 0) return {Kind::kUrl, scheme + "://" + rest};
  const std::size_t colon = std::min(rest.find(':'), length);
  return {Kind::kUrl, scheme + "://" + rest.substr(length + 1), percent_decoded(rest.substr(0, colon)),
          colon < length ? percent_decoded(rest.substr(colon + 1, length - colon - 1)) : ""};
}

}  // namespace tercel
