// VideoWriter: what is the same for any encoder.
#include <unistd.h>

#include <atomic>

#include "base/log.h"
#include "base/text.h"
#include "capture/address.h"
#include "capture/drivers.h"
#include "capture/waiting.h"

namespace tercel {

struct VideoWriter::State {
  ~State() {
    if (home.left()) {
      std::ignore = encoder.release();
      return;
    }
    try {
      close();
    } catch (const std::exception& error) {
      warn(error.what());
    }
    discard();
  }

  template <class Body>
  void named(const Body& body) const {
    try {
      body();
    } catch (const Error& error) {
      throw Error(error.kind(), without_passwords(fmt::format("{}: {}", name, error.what())));
    }
  }

  void close() {
    const std::lock_guard lock(mutex);
    const std::unique_ptr<Encoder> closing = std::move(encoder);
    if (!closing || !last_position) return;
    named([&] {
      closing->finish();
      std::error_code error;
      if (!partial.empty()) std::filesystem::rename(partial, path, error);
      if (error) fail(ErrorKind::kFile, "cannot be written: {}", error.message());
    });
  }

  void discard() const {
    std::error_code ignored;
    if (!partial.empty()) std::filesystem::remove(partial, ignored);
  }

  std::string name;
  std::filesystem::path path;
  std::filesystem::path partial;
  double frame_rate = 0;
  std::optional<double> last_position;
  std::unique_ptr<Encoder> encoder;
  std::mutex mutex;
  HomeProcess home;
};

VideoWriter::VideoWriter(const std::string& destination, double frame_rate) : state_(std::make_unique<State>()) {
  static std::atomic<unsigned> counter;
  State& state = *state_;
  state.name = destination;
  state.named([&] {
    state.frame_rate = number_of("the frame rate", frame_rate, 0.001, 1000);
    if (const auto pipeline = pipeline_in(destination)) {
      state.encoder = video_driver().encoder(*pipeline, "", frame_rate);
      return;
    }
    std::error_code error;
    state.path = std::filesystem::absolute(destination, error);
    if (std::filesystem::is_directory(state.path, error)) fail(ErrorKind::kFile, "this is a folder; give a file");
    if (access(state.path.parent_path().c_str(), W_OK) != 0) {
      fail(ErrorKind::kFile, "cannot be written: {}", std::generic_category().message(errno));
    }
    state.partial = state.path.parent_path() / fmt::format(".tercel-{}-video-{}", getpid(), counter++);
    const std::string extension = lower_extension(destination);
    state.encoder = video_driver().encoder(state.partial, extension.empty() ? "." : extension, frame_rate);
  });
}

VideoWriter::VideoWriter(VideoWriter&& other) noexcept = default;
VideoWriter& VideoWriter::operator=(VideoWriter&& other) noexcept = default;
VideoWriter::~VideoWriter() = default;

void VideoWriter::write(const Image& image, std::optional<double> position) {
  State& state = *state_;
  state.named([&] {
    state.home.check("video");
    const Tensor rgb = image.to_array(PixelFormat::kRgb);
    const std::lock_guard lock(state.mutex);
    if (!state.encoder) invalid_argument("the video is closed");
    constexpr double kTick = 0.001;  // the finest step in time that every container keeps
    double time = state.last_position ? *state.last_position + 1 / state.frame_rate : 0;
    if (position) {
      time = std::max(number_of("the position", *position, 0, 1e9), state.last_position.value_or(-1) + kTick);
    }
    state.encoder->write(rgb.data(), image.size(), rgb.storage(), time);
    state.last_position = time;
  });
}

void VideoWriter::close() {
  if (state_->home.left()) return;
  state_->close();
  state_->discard();
}

}  // namespace tercel
