// Reports, comparisons and progress as text.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>

#include "base/error.h"
#include "tercel/quantize.h"

namespace tercel {
namespace {

// A name from a model must not start a line, or steer a terminal.
std::string on_one_line(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return name;
}

std::string in_decibels(double snr) {
  return std::isnan(snr) ? "-" : snr > 0 && std::isinf(snr) ? "equal" : fmt::format("{:.1f} dB", snr);
}

std::string table_of(const std::vector<Difference>& differences, std::string_view heading) {
  std::string text = fmt::format("{:>9}  {:>10}  {:>9}  {}\n", "SNR", "by channel", "max error", heading);
  for (const Difference& row : differences) {
    text += fmt::format("{:>9}  {:>10}  {:>9.3g}  {}{}\n", in_decibels(row.snr), in_decibels(row.channel_snr),
                        row.max_error, on_one_line(row.name), heading == "layer" ? " (" + row.type + ")" : "");
  }
  return text;
}

}  // namespace

std::string describe(const Comparison& comparison) {
  const std::string verdict =
      comparison.layers.empty() ? "the models have no layer of the same name"
      : comparison.first_to_differ.empty()
          ? "no layer differs by more than the rounding of floats"
          : fmt::format("'{}' is the first layer to differ, and '{}' adds the most noise",
                        on_one_line(comparison.first_to_differ), on_one_line(comparison.noisiest));
  return fmt::format("{}\n{}\nOn {} sample(s), {}.", table_of(comparison.layers, "layer"),
                     table_of(comparison.outputs, "output"), comparison.samples, verdict);
}

std::string describe(const QuantizeReport& report) {
  constexpr std::size_t kNamed = 4;
  std::map<std::string, std::vector<std::string>> layers;
  for (const QuantizedLayer& layer : report.layers) layers[layer.precision].push_back(on_one_line(layer.name));
  std::string text = table_of(report.outputs, "output");
  text += report.held_out_samples > 0
              ? fmt::format("Samples  {} to calibrate, and {} kept back to measure the above\n",
                            report.calibration_samples, report.held_out_samples)
              : fmt::format("Samples  {}, both to calibrate and to measure the above\n", report.calibration_samples);
  text +=
      fmt::format("Layers   {} in a8_w8, with {:.1f}% of the MACs\n", layers["a8_w8"].size(), 100 * report.int8_share);
  layers.erase("a8_w8");
  for (const auto& [precision, names] : layers) {
    text += fmt::format("         {} in {}: {}{}\n", names.size(), precision,
                        fmt::join(std::span(names).first(std::min(names.size(), kNamed)), ", "),
                        names.size() > kNamed ? ", ..." : "");
  }
  const auto megabytes = [](std::int64_t bytes) { return static_cast<double>(bytes) / 1e6; };
  return text + fmt::format(
                    "Size     {:.3g} MB of weights, from {:.3g} MB\n"
                    "Speed-up {:.2f}x on this machine: {:.3g} ms a run, from {:.3g} ms",
                    megabytes(report.bytes), megabytes(report.float_bytes), report.speedup(), 1000 * report.seconds,
                    1000 * report.float_seconds);
}

void show_progress(const Progress& progress) {
  constexpr std::int64_t kWidth = 30;
  const bool ended = progress.total > 0 && progress.done == progress.total;
  std::string line;
  if (isatty(STDERR_FILENO) != 0) {
    const std::int64_t filled = progress.total > 0 ? std::min(kWidth * progress.done / progress.total, kWidth) : 0;
    line = fmt::format("\r{:<22} [{:<{}}] {}/{}\x1b[K{}", progress.stage, std::string(filled, '#'), kWidth,
                       progress.done, progress.total > 0 ? std::to_string(progress.total) : "?", ended ? "\n" : "");
  } else if (ended) {
    line = fmt::format("{}: {}/{}\n", progress.stage, progress.done, progress.total);
  }
  static_cast<void>(std::fputs(line.c_str(), stderr));
}

}  // namespace tercel
