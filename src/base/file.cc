#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

namespace tercel {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

void refuse_special(const struct stat& status) {
  if (S_ISDIR(status.st_mode)) fail(ErrorKind::kFile, "this is a folder; give a file");
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::kFile, "this is a pipe or a device; give an ordinary file");
}

}  // namespace

InputFile::InputFile(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT) fail(ErrorKind::kNotFound, "no such file; check the path");
    fail(ErrorKind::kFile, "cannot be read: {}", last_error());
  }
  refuse_special(status);
  file_.reset(std::fopen(path.c_str(), "rbe"));
  // Another file may have taken its place meanwhile.
  if (!file_ || fstat(fileno(file_.get()), &status) != 0) fail(ErrorKind::kFile, "cannot be read: {}", last_error());
  size_ = status.st_size;
}

SharedBytes InputFile::read(std::uint64_t offset, std::uint64_t bytes) const {
  check_memory(bytes, "the file");
  std::shared_ptr<void> memory = allocate(bytes);
  if (fseeko(file_.get(), static_cast<off_t>(offset), SEEK_SET) != 0)
    fail(ErrorKind::kFile, "cannot be read: {}", last_error());
  const std::size_t size = std::fread(memory.get(), 1, bytes, file_.get());
  if (std::ferror(file_.get()) != 0) fail(ErrorKind::kFile, "cannot be read: {}", last_error());
  return {memory, static_cast<const std::byte*>(memory.get()), size};
}

SharedBytes read_file(const std::filesystem::path& path) {
  const InputFile file(path);
  return file.read(0, file.size());
}

void write_file(const std::filesystem::path& path, const std::vector<std::string_view>& parts) {
  static std::atomic<unsigned> counter;
  // A link stays a link, and a file keeps its permissions.
  struct stat old{};
  const bool replaces = stat(path.c_str(), &old) == 0;
  if (replaces) refuse_special(old);
  std::error_code unresolved;
  const std::filesystem::path resolved = canonical(path, unresolved);
  const std::filesystem::path& target = unresolved ? path : resolved;
  const std::filesystem::path partial = target.parent_path() / fmt::format(".tercel-{}-{}", getpid(), counter++);
  // Where the system allows, the file has no name until it is whole, so that a process that is killed leaves nothing.
  // NOLINTNEXTLINE(*-vararg)
  const int unnamed = access("/proc/self/fd", X_OK) != 0
                          ? -1
                          : open((target.parent_path() / ".").c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, DEFFILEMODE);
  const std::unique_ptr<std::FILE, FileCloser> file(unnamed >= 0 ? fdopen(unnamed, "wb")
                                                                 : std::fopen(partial.c_str(), "wbxe"));
  if (!file) fail(ErrorKind::kFile, "cannot be written: {}", last_error());
  if (replaces) fchmod(fileno(file.get()), old.st_mode & ACCESSPERMS);  // which not every file system can do
  bool good = true;
  for (const std::string_view part : parts) {
    good = good && (part.empty() || std::fwrite(part.data(), 1, part.size(), file.get()) == part.size());
  }
  good = good && std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0;
  if (good && unnamed >= 0) {
    const std::string own = fmt::format("/proc/self/fd/{}", unnamed);
    good = linkat(AT_FDCWD, own.c_str(), AT_FDCWD, partial.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }
  if (good && std::rename(partial.c_str(), target.c_str()) == 0) return;
  const std::string reason = last_error();
  unlink(partial.c_str());
  fail(ErrorKind::kFile, "cannot be written: {}", reason);
}

}  // namespace tercel
