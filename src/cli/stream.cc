// tercel stream
#include <csignal>

#include "cli/commands.h"
#include "cli/stream_models.h"
#include "cli/stream_status.h"

namespace tercel::cli {
namespace {

struct StreamArguments : CommonArguments {
  std::string source;
  std::vector<std::string> more_sources;
  std::vector<std::string> models;
  TaskArguments task;
  std::vector<ModelArguments> more_models;
  CameraOptions camera;
  StreamOptions stream;
  std::optional<int> frames;
  std::optional<double> seconds;
  std::optional<std::string> draw;
  bool quiet = false;
};

volatile std::sig_atomic_t interrupted = 0;

// The first signal ends the stream in good order, so that the video is finished and the cameras are free.
void catch_interruptions() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { interrupted = 1; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    sigaction(number, nullptr, &before);
    if (number != SIGHUP || before.sa_handler != SIG_IGN) sigaction(number, &action, nullptr);  // as under nohup
  }
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
}

std::pair<std::string, Setting> parse_setting(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) invalid_argument("'{}' is not NAME=VALUE", text);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

// A video for each camera, in which a live camera's frames keep their times.
class Recordings {
 public:
  Recordings(const std::string& destination, const std::vector<std::string>& sources) {
    for (std::size_t i = 0; i < sources.size(); ++i) {
      std::filesystem::path name = destination;
      if (sources.size() > 1 && !destination.starts_with("gst:")) {
        name.replace_filename(fmt::format("{}-{}{}", name.stem().string(), i + 1, name.extension().string()));
      }
      for (const std::string& source : sources) {
        std::error_code ignored;
        if (equivalent(name, source, ignored)) invalid_argument("--draw would replace {}; give another name", source);
      }
      videos_.push_back({name, VideoWriter(name)});  // refuses a bad name before capture starts
    }
  }

  void write(std::size_t index, const Camera& camera, const Frame& frame, const Image& drawn) {
    Video& video = videos_[index];
    if (!video.start_ns) {
      video.start_ns = frame.monotonic_ns;
      video.writer = VideoWriter(video.name, std::clamp(camera.frame_rate().value_or(30), 0.001, 1000.0));
    }
    video.writer.write(drawn, frame.position.value_or(static_cast<double>(frame.monotonic_ns - *video.start_ns) / 1e9));
  }

  void close() {
    for (Video& video : videos_) video.writer.close();
  }

 private:
  struct Video {
    std::string name;
    VideoWriter writer;
    std::optional<std::int64_t> start_ns;
  };
  std::vector<Video> videos_;
};

std::string frame_line(const Frame& frame, double latency_ms, Json results, const CameraStats& stats) {
  Json json = {{"source", frame.source},   {"frame", frame.number},        {"monotonic_ns", frame.monotonic_ns},
               {"wall_ns", frame.wall_ns}, {"width", frame.image.width()}, {"height", frame.image.height()}};
  if (!frame.file.empty()) json["file"] = frame.file.string();
  if (frame.position) json["position"] = *frame.position;
  json["latency_ms"] = std::round(100 * latency_ms) / 100;
  json["results"] = std::move(results);
  json["stats"] = {{"delivered", stats.delivered},
                   {"skipped", stats.skipped},
                   {"incomplete", stats.incomplete},
                   {"missing", stats.missing},
                   {"reconnects", stats.reconnects}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

class Streamer {
 public:
  explicit Streamer(const StreamArguments& arguments)
      : arguments_(arguments), models_(all_models(arguments), arguments), status_(arguments.quiet) {
    std::vector<std::string> sources = arguments.more_sources;
    sources.insert(sources.begin(), arguments.source);
    if (arguments.draw) recordings_.emplace(*arguments.draw, sources);
    CameraOptions options = arguments.camera;
    options.on_event = [this](const CameraEvent& event) {
      if (event.kind == EventKind::kGaveUp) return;  // it comes as an error too
      status_.tell(event.kind == EventKind::kDamaged ? event.message : event.source + ": " + event.message);
    };
    for (const std::string& source : sources) cameras_.emplace_back(source, options);
  }

  int run() {
    catch_interruptions();
    const bool drawing = recordings_.has_value();
    const AnyStream stream(
        cameras_, [&](const Image& image) { return models_.run(image, drawing); }, arguments_.stream);
    std::exception_ptr failure;
    try {
      follow(stream);
    } catch (...) {
      failure = std::current_exception();
    }
    stream.close();
    for (const Camera& camera : cameras_) camera.close();
    status_.summarize(cameras_);
    if (recordings_) recordings_->close();
    if (failure) std::rethrow_exception(failure);
    if (reader_gone_) {  // as `head` is after its lines; end as other programs then do
      static_cast<void>(std::signal(SIGPIPE, SIG_DFL));
      static_cast<void>(std::raise(SIGPIPE));
    }
    return frames_ > 0 || interrupted != 0 ? 0 : kFailure;
  }

 private:
  static std::vector<ModelArguments> all_models(const StreamArguments& arguments) {
    std::vector<ModelArguments> models;
    for (const std::string& path : arguments.models) models.push_back({path, arguments.task});
    models.insert(models.end(), arguments.more_models.begin(), arguments.more_models.end());
    return models;
  }

  void follow(const AnyStream& stream) {
    const auto start = StreamStatus::Clock::now();
    const auto over = [&] {
      return interrupted != 0 || frames_ == arguments_.frames ||
             (arguments_.seconds && StreamStatus::Clock::now() - start >= Seconds(*arguments_.seconds));
    };
    for (; !over(); status_.show(cameras_)) {
      std::optional<AnyStream::Item> item;
      try {
        item = stream.next(Seconds(0.1));
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::kTimeout) continue;
        throw;
      }
      if (!item || !report(*item)) return;
    }
  }

  bool report(AnyStream::Item& item) {
    auto& answer = std::any_cast<StreamModels::Answer&>(item.result);
    const Camera& camera = cameras_[item.camera];
    const auto latency =
        StreamStatus::Clock::now().time_since_epoch() - std::chrono::nanoseconds(item.frame.monotonic_ns);
    const double latency_ms = 1000 * Seconds(latency).count();
    status_.count(latency_ms);
    ++frames_;
    // The camera's own count includes the frames that are still being worked on.
    CameraStats stats = camera.stats();
    stats.delivered = ++delivered_[item.camera];
    if (!status_.print(frame_line(item.frame, latency_ms, std::move(answer.results), stats))) {
      reader_gone_ = errno == EPIPE;
      return false;
    }
    if (recordings_) recordings_->write(item.camera, camera, item.frame, *answer.drawn);
    return true;
  }

  const StreamArguments& arguments_;
  const StreamModels models_;
  StreamStatus status_;
  std::optional<Recordings> recordings_;
  std::vector<Camera> cameras_;
  std::map<std::size_t, std::int64_t> delivered_;
  std::int64_t frames_ = 0;
  bool reader_gone_ = false;
};

void add_camera_options(CLI::App& command, CameraOptions& camera) {
  const auto add = [&](const char* name, const char* value_name, auto& target, auto parse, const char* help) {
    return add_parsed(command, name, value_name, target, parse, help)->group("Sources");
  };
  add("--strategy", "HOW", camera.strategy, result_of(strategy_named),
      "latest, latest:N or all (default: latest for live sources, all for files)");
  const auto add_feature = [](const std::string& text, Features& features) { features.push_back(parse_setting(text)); };
  add("--feature", "NAME=VALUE", camera.features, add_feature, "Such as ExposureTime=5000; may be repeated")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  const auto add_option = [](const std::string& text, std::map<std::string, Setting>& options) {
    auto [name, value] = parse_setting(text);
    options[name] = std::move(value);
  };
  add("--option", "NAME=VALUE", camera.options, add_option, "Such as packet_size=8000; may be repeated")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  add("--give-up-after", "S", camera.give_up_after,
      result_of([](const std::string& text) { return Seconds(text == "0" ? 0 : parse_seconds(text)); }),
      "Fail if a lost source is not back in this time (default: try for ever)");
}

}  // namespace

Command add_stream(CLI::App& app) {
  const auto shared = std::make_shared<StreamArguments>();
  StreamArguments& arguments = *shared;
  CLI::App& command = *app.add_subcommand("stream", "Run models on a camera or a video, and print JSON Lines");
  command
      .add_option("SOURCE", arguments.source,
                  "A folder, a video, rtsp://..., /dev/video0, libcamera://, aravis://ID, test:// or gst://PIPELINE")
      ->required()
      ->type_name("");
  command.add_option("MODEL", arguments.models, "The models, which each see every frame")->required()->type_name("");
  command.add_option("--source", arguments.more_sources, "One more source; may be repeated")
      ->allow_extra_args(false)
      ->type_name("SOURCE")
      ->group("Sources");
  add_camera_options(command, arguments.camera);
  add_parsed(command, "--frames", "N", arguments.frames, result_of(parse_count), "Stop after so many frames");
  add_parsed(command, "--seconds", "S", arguments.seconds, result_of(parse_seconds), "Stop after this time");
  add_parsed(command, "--depth", "N", arguments.stream.depth, result_of(parse_count),
             "How many frames are worked on at once (default: 2)");
  command
      .add_option("--draw", arguments.draw, "Write an annotated video: .mp4, .mov, .mkv, .webm, .avi or gst://PIPELINE")
      ->type_name("OUT");
  command.add_flag("--quiet", arguments.quiet, "Show no status line and no summary");
  add_common_options(command, arguments);
  command.get_option("--json")->group("");  // it prints nothing else
  add_task_options(command, arguments.task);
  add_model_clauses(command, arguments.more_models);
  return {&command, [shared] { return Streamer(*shared).run(); }};
}

}  // namespace tercel::cli
