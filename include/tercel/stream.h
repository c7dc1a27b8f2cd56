#pragma once

#include <any>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "tercel/camera.h"
#include "tercel/tasks.h"

namespace tercel {

/// Something that a detector found, and what each of a cascade's tasks made of it.
struct Crop {
  Detection detection;
  std::vector<Result> results;  ///< With positions in the pixels of the whole picture.
};

/// A detector, followed by tasks on each thing that it finds. An embedder aligns a face by its keypoints.
class TERCEL_API Cascade {
 public:
  Cascade(Task detector, std::vector<Task> tasks);
  Cascade(Task detector, Task task) : Cascade(std::move(detector), std::vector{std::move(task)}) {}

  std::vector<Crop> operator()(const Image& image) const;
  void warmup() const;

 private:
  Task detector_;
  std::vector<Task> tasks_;
};

/// For `draw`: the boxes, named by their best class if they were classified, and the other results.
TERCEL_API std::vector<Result> results_of(std::span<const Crop> crops);

struct StreamOptions {
  /// How many frames are worked on at once, each on a thread of its own. By default, 2.
  std::optional<int> depth;
};

/// What `Stream` is made of: the same, with results of any type.
class TERCEL_API AnyStream {
 public:
  using Work = std::function<std::any(const Image&)>;
  struct Item {
    Frame frame;
    std::any result;
    std::size_t camera = 0;  ///< Its position in the list.
  };

  AnyStream(std::vector<Camera> cameras, Work work, const StreamOptions& options = {});

  /// The next frame with its result, in the order of capture for each camera; nothing once all have ended. Throws
  /// `ErrorKind::kTimeout` if none comes in time, and whatever the work threw for this frame; either way the stream
  /// goes on. A camera that fails does not stop the others: its error is thrown when they have ended.
  std::optional<Item> next(std::optional<Seconds> timeout = {}) const;

  /// Feeds a stream that has no cameras, from another thread than `next`'s. It copies the picture, and waits for room.
  /// False if the stream is closed.
  bool push(const Image& image) const;
  /// No more pictures will be pushed.
  void finish() const;

  /// Stops the work, as does the end of the last copy. Frames whose results were not taken go back to their cameras.
  void close() const;

 private:
  class Lanes;
  std::shared_ptr<Lanes> lanes_;
};

/// Frames with their results. While one frame is in a model, the next is captured and prepared and the last is decoded.
template <class Value>
class Stream : private AnyStream {
 public:
  using Item = std::pair<Frame, Value>;
  using AnyStream::AnyStream;
  using AnyStream::close;
  using AnyStream::finish;
  using AnyStream::push;

  /// See `AnyStream::next`.
  std::optional<Item> next(std::optional<Seconds> timeout = {}) const {
    auto item = AnyStream::next(timeout);
    if (!item) return std::nullopt;
    return Item(std::move(item->frame), std::any_cast<Value>(std::move(item->result)));
  }

  class Iterator {
   public:
    explicit Iterator(const Stream& stream) : stream_(&stream), item_(stream.next()) {}
    Item& operator*() { return *item_; }
    Iterator& operator++() {
      item_.reset();
      item_ = stream_->next();
      return *this;
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return !item_; }

   private:
    const Stream* stream_;
    std::optional<Item> item_;
  };
  Iterator begin() const { return Iterator(*this); }
  std::default_sentinel_t end() const { return {}; }
};

/// Warms up a task or a cascade, and does nothing for any other function.
template <class Work>
void warm_up(const Work& work) {
  if constexpr (std::is_base_of_v<Task, Work>) work.model().warmup();
  if constexpr (std::is_same_v<Cascade, Work>) work.warmup();
}

/// `for (auto& [frame, detections] : tercel::stream(camera, detector))`. `work` is a task, a cascade, or any function
/// of an `Image` that may run on several threads at once. With no cameras, the stream takes pictures from `push`.
template <class Work>
auto stream(std::vector<Camera> cameras, Work work, const StreamOptions& options = {}) {
  warm_up(work);
  const auto erased = [work = std::move(work)](const Image& image) { return std::any(work(image)); };
  return Stream<std::decay_t<std::invoke_result_t<const Work&, const Image&>>>(std::move(cameras), erased, options);
}

template <class Work>
auto stream(const Camera& camera, Work work, const StreamOptions& options = {}) {
  return stream(std::vector{camera}, std::move(work), options);
}

}  // namespace tercel
