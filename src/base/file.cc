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

struct Closer {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, Closer>;

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

SharedBytes read_file(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT) fail(ErrorKind::kNotFound, "no such file; check the path");
    fail(ErrorKind::kFile, "cannot be read: {}", last_error());
  }
  if (S_ISDIR(status.st_mode)) fail(ErrorKind::kFile, "this is a folder; give a file");
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::kFile, "this is a pipe or a device; give an ordinary file");
  check_memory(status.st_size, "the file");
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail(ErrorKind::kFile, "cannot be read: {}", last_error());
  std::shared_ptr<void> memory = allocate(status.st_size);
  const std::size_t size = std::fread(memory.get(), 1, status.st_size, file.get());
  if (std::ferror(file.get()) != 0) fail(ErrorKind::kFile, "cannot be read: {}", last_error());
  return {memory, static_cast<const std::byte*>(memory.get()), size};
}

void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts) {
  static std::atomic<unsigned> counter;
  const std::filesystem::path partial = path.parent_path() / fmt::format(".tercel-{}-{}", getpid(), counter++);
  const File file(std::fopen(partial.c_str(), "wbxe"));
  if (!file) fail(ErrorKind::kFile, "cannot be written: {}", last_error());
  bool good = true;
  for (const std::string_view part : parts) {
    good = good && std::fwrite(part.data(), 1, part.size(), file.get()) == part.size();
  }
  if (good && std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
      std::rename(partial.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string reason = last_error();
  unlink(partial.c_str());
  fail(ErrorKind::kFile, "cannot be written: {}", reason);
}

}  // namespace tercel
