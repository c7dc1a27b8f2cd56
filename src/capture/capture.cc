#include "capture/capture.h"

#include <algorithm>

#include "base/resources.h"
#include "capture/address.h"

namespace tercel {
namespace {

constexpr Seconds kFirstPause{0.1};
constexpr Seconds kLongestPause{2};
// An event is heard before the frames that follow it, unless its handler is slow.
constexpr Seconds kEventLead{0.05};

Image image_of(std::variant<Pixels, Image> picture) {
  if (auto* image = std::get_if<Image>(&picture)) return std::move(*image);
  const Pixels& pixels = std::get<Pixels>(picture);
  const Image image(pixels.planes, pixels.size, pixels.format, pixels.owner, pixels.encoding);
  return pixels.scarce ? image.copy() : image;
}

// For every frame of a live source: 256 frames, or as many as surely fit in an eighth of the memory and in 1 GB.
std::size_t default_queue_length(Size size) {
  const double room = std::min(static_cast<double>(usable_memory()) / 8, 1e9);
  return static_cast<std::size_t>(std::clamp(room / (3.0 * size.width * size.height), 2.0, 256.0));
}

// Tells a slow source from a stalled one.
class Pulse {
 public:
  explicit Pulse(std::optional<Seconds> timeout) : timeout_(timeout) {}

  // Takes the outcome of each grab, and throws if the source has stalled.
  void check(Grab::Status status, const Source& source) {
    // Time in which the whole process stood still, as under a debugger, is not the source's silence.
    const Moment moment = now();
    const Seconds step = std::min<Seconds>(moment - std::exchange(last_check_, moment), Seconds(0.25));
    if (source.triggered()) return;
    silent_ += step;
    broken_ += step;
    if (status != Grab::Status::kNothing) {
      if (std::exchange(started_, true)) interval_ = std::max(silent_, interval_ * 0.9);
      silent_ = {};
    }
    if (status == Grab::Status::kWhole) broken_ = {};
    const Seconds period = std::max(interval_, Seconds(1 / source.frame_rate().value_or(1000)));
    const Seconds limit = timeout_.value_or(std::max(Seconds(started_ ? 2 : 10), 4 * period));
    if (limit == Seconds(0)) return;
    if (silent_ > limit) fail(ErrorKind::kDevice, "no frame came for {:.3g} s", limit.count());
    if (broken_ > 10 * limit) fail(ErrorKind::kDevice, "no frame was whole for {:.3g} s", 10 * limit.count());
  }

 private:
  std::optional<Seconds> timeout_;
  Moment last_check_ = now();
  Seconds silent_{};    // since any frame
  Seconds broken_{};    // since a whole one
  Seconds interval_{};  // the longest of late
  bool started_ = false;
};

}  // namespace

std::int64_t frames_between(std::uint64_t earlier, std::uint64_t later) {
  constexpr std::uint64_t kLast = 65535;
  constexpr std::uint64_t kNear = 4096;
  if (later > earlier) return later - earlier < (1U << 30) ? static_cast<std::int64_t>(later - earlier - 1) : 0;
  const bool wrapped = earlier <= kLast && earlier > kLast - kNear && later > 0 && later < kNear;
  return wrapped ? static_cast<std::int64_t>(kLast - earlier + later - 1) : 0;  // else it has started afresh
}

template <class Body>
auto Capture::named(const Body& body) const {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", name_, scrubbed(error.what()));
  }
}

std::string Capture::scrubbed(std::string text) const {
  // Blotting out a password of a letter or two everywhere would only spell it.
  for (std::size_t at = 0; password_.size() >= 6 && (at = text.find(password_, at)) != std::string::npos; at += 3) {
    text.replace(at, password_.size(), "***");
  }
  return without_passwords(text);
}

std::shared_ptr<Capture> Capture::start(const std::string& name, const Address& address, const CameraOptions& options,
                                        Opener open) {
  const auto capture = std::make_shared<Capture>(name, address, options, std::move(open));
  spawn("tercel capture", [capture] { capture->run(); });
  // In the child of a fork, the thread's reference is never dropped, so nothing of the parent's is destroyed.
  return {capture.get(), [capture](Capture*) { capture->close(); }};
}

Capture::Capture(const std::string& name, const Address& address, const CameraOptions& options, Opener open)
    : name_(shown_name(name, address)),
      password_(address.password),
      open_(std::move(open)),
      give_up_after_(options.give_up_after),
      herald_(options.on_event),
      connection_{address, options.features, Options(options.options)} {
  named([&] {
    if (give_up_after_ && !(give_up_after_->count() >= 0)) invalid_argument("give_up_after is negative");
    if (options.strategy && options.strategy->keep < 0) invalid_argument("the strategy keeps a negative count");
    if (const auto seconds = connection_.options.number("stall_timeout", 0, 1e6)) stall_timeout_ = Seconds(*seconds);
    queue_length_ = connection_.options.count("queue", 1, 100'000);
    source_ = open_(connection_);
  });
  live_ = source_->live();
  frame_rate_ = source_->frame_rate();
  strategy_ = options.strategy.value_or(live_ ? Strategy::latest() : Strategy::all());
  queue_.configure(strategy_.keep > 0 ? strategy_.keep : queue_length_.value_or(2), live_ || strategy_.keep > 0);
  for (const std::string& advice : source_->advice()) tell(EventKind::kAdvice, advice);
}

void Capture::run() {
  std::exception_ptr failure;
  while (sleep_until(after(now(), pause_))) {
    try {
      if (lost_since_) reconnect();
      receive(*connected_source());
      break;
    } catch (const std::exception& thrown) {
      const auto* known = dynamic_cast<const Error*>(&thrown);
      const Error error(known != nullptr ? known->kind() : ErrorKind::kLimit, scrubbed(thrown.what()));
      if (!live_) {
        failure = std::make_exception_ptr(Error(error.kind(), fmt::format("{}: {}", name_, error.what())));
        break;
      }
      lose(error);
    }
    disconnect();
  }
  herald_.flush(Seconds(5));
  queue_.end(failure);
  if (!live_) sleep_until(Moment::max());  // a short file is read to its end before anyone can ask for its features
  disconnect();
  const std::lock_guard lock(mutex_);
  finished_ = true;
  changed_.notify_all();
}

void Capture::receive(Source& source) {
  Pulse pulse(stall_timeout_);
  std::optional<std::uint64_t> last_id;
  std::int64_t incomplete = 0;  // since that one; their own numbers may have been lost with the rest
  while (sleep_until({})) {
    Grab grab = source.grab();
    if (!grab.damage.empty()) tell(EventKind::kDamaged, grab.damage);
    if (grab.status == Grab::Status::kEnd) break;
    if (live_) pulse.check(grab.status, source);
    if (grab.status == Grab::Status::kIncomplete) {
      ++incomplete;
      queue_.count_lost(1, 0);
      if (grab.damage.empty()) ++unreported_.incomplete;
    } else if (grab.status == Grab::Status::kWhole) {
      const std::int64_t missing = grab.id && last_id ? frames_between(*last_id, *grab.id) - incomplete : 0;
      if (missing > 0) {
        queue_.count_lost(0, missing);
        unreported_.missing += missing;
      }
      last_id = grab.id;
      incomplete = 0;
      if (lost_since_) recover();
      deliver(std::move(grab), source);
    } else if (lost_since_ && source.triggered()) {
      recover();
    }
    if (now() >= next_report_) report_losses(source);
  }
  report_losses(source);
}

void Capture::deliver(Grab grab, const Source& source) {
  Frame frame{.image = image_of(std::move(grab.picture)), .source = name_, .file = std::move(grab.file)};
  if (!live_) {
    frame.position = grab.position;
    if (strategy_.keep > 0 && grab.position) {
      if (!played_from_) played_from_ = after(now(), Seconds(-*grab.position));
      sleep_until(after(*played_from_, Seconds(*grab.position)));
    }
  } else if (strategy_.keep == 0 && !queue_length_) {
    queue_length_ = default_queue_length(frame.image.size());
    queue_.configure(*queue_length_, true);
  }
  last_captured_ = std::max(after(now(), -grab.age), last_captured_ + Moment::duration(1));
  stamp(frame, last_captured_);
  if (queue_.push(std::move(frame)) == FrameQueue::Pushed::kDisplaced && strategy_.keep == 0) ++unreported_.overflowed;
  const std::optional<double> rate = source.frame_rate();
  const std::lock_guard lock(mutex_);
  frame_rate_ = rate;
}

void Capture::report_losses(const Source& source) {
  const auto [incomplete, missing, overflowed] = std::exchange(unreported_, {});
  if (incomplete + missing + overflowed == 0) return;
  next_report_ = after(now(), Seconds(10));
  if (incomplete + missing > 0) {
    const std::string remedy = source.remedy();
    herald_.post({EventKind::kDropped, name_,
                  fmt::format("frames were lost: {} incomplete, {} missing{}{}", incomplete, missing,
                              remedy.empty() ? "" : "; ", remedy)});
  }
  if (overflowed > 0) {
    herald_.post({EventKind::kDropped, name_,
                  fmt::format("the queue of {} frames is full, and {} were skipped; read faster, lower the frame rate, "
                              "or raise the option queue",
                              *queue_length_, overflowed)});
  }
}

void Capture::lose(const Error& error) {
  const std::string reason = error.what();
  if (lost_since_) {
    pause_ = std::min(2 * pause_, kLongestPause);
    // A camera that is back but refuses its settings or its password needs someone's help.
    const bool refusal = error.kind() == ErrorKind::kInvalidArgument || error.kind() == ErrorKind::kUnsupported;
    if (refusal && std::exchange(last_failure_, reason) != reason) {
      tell(EventKind::kAdvice, "not yet reconnected: " + reason);
    }
    return;
  }
  lost_since_ = now();
  last_failure_ = reason;
  pause_ = kFirstPause;
  queue_.set_connected(false);
  tell(EventKind::kLost, fmt::format("lost ({}); trying to reconnect", reason));
  if (!give_up_after_) return;
  const std::string message = fmt::format("lost ({}), and not back within {:g} s; check its power and its connection",
                                          reason, give_up_after_->count());
  herald_.set_alarm(
      after(*lost_since_, *give_up_after_), {EventKind::kGaveUp, name_, message}, [self = weak_from_this(), message] {
        const auto capture = self.lock();
        if (!capture) return;  // the handler has let go of the camera
        capture->queue_.end(std::make_exception_ptr(Error(ErrorKind::kDevice, capture->name_ + ": " + message)));
        capture->halt();
      });
}

void Capture::recover() {
  if (!herald_.clear_alarm()) {
    sleep_until(Moment::max());  // too late: the alarm is about to stop capture
    return;
  }
  queue_.set_connected(true);
  tell(EventKind::kReconnected, fmt::format("reconnected after {:.1f} s", Seconds(now() - *lost_since_).count()));
  lost_since_.reset();
}

void Capture::tell(EventKind kind, const std::string& message) {
  herald_.post({kind, name_, message});
  herald_.flush(kEventLead);
}

void Capture::disconnect() {
  std::shared_ptr<Source> old;  // is destroyed outside the lock, since a dead camera makes that slow
  const std::lock_guard lock(mutex_);
  old.swap(source_);
}

void Capture::reconnect() {
  std::unique_lock lock(mutex_);
  Connection connection = connection_;
  lock.unlock();
  std::shared_ptr<Source> source = open_(connection);
  lock.lock();
  source_ = std::move(source);
}

bool Capture::sleep_until(Moment moment) {
  std::unique_lock lock(mutex_);
  if (moment > now()) changed_.wait_until(lock, moment, [&] { return stopping_; });
  return !stopping_;
}

void Capture::halt() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void Capture::close() {
  if (home_.left()) return;
  halt();
  queue_.close();
  herald_.stop();
  // A camera that answers is free for others by then. The thread sees off one that does not.
  std::unique_lock lock(mutex_);
  if (!abandon_at_) abandon_at_ = after(now(), Seconds(1.5));
  changed_.wait_until(lock, *abandon_at_, [&] { return finished_; });
}

FrameQueue& Capture::queue() const {
  named([&] { home_.check("camera"); });
  return queue_;
}

std::optional<double> Capture::frame_rate() const {
  named([&] { home_.check("camera"); });
  const std::lock_guard lock(mutex_);
  return frame_rate_;
}

std::shared_ptr<Source> Capture::connected_source() const {
  home_.check("camera");
  const std::lock_guard lock(mutex_);
  if (!source_) fail(ErrorKind::kDevice, "the camera is {}", stopping_ ? "closed" : "not connected; try again later");
  return source_;
}

Setting Capture::feature(const std::string& name) const {
  return named([&] { return connected_source()->feature(name); });
}

Setting Capture::set_feature(const std::string& name, const Setting& value) {
  named([&] { connected_source()->set_feature(name, value); });
  {
    // A value replaces an earlier one, unless a selector between them may have made it another feature's.
    const std::lock_guard lock(mutex_);
    Features& features = connection_.features;
    const auto earlier = std::find_if(features.rbegin(), features.rend(), [&](const auto& feature) {
      return feature.first == name || feature.first.ends_with("Selector");
    });
    if (earlier != features.rend() && earlier->first == name && !name.ends_with("Selector")) {
      features.erase(std::next(earlier).base());
    }
    features.emplace_back(name, value);
  }
  return feature(name);
}

void Capture::execute(const std::string& command) const {
  named([&] { connected_source()->execute(command); });
}

}  // namespace tercel
