#include "cli/report_page.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/file.h"
#include "cli/printing.h"
#include "cli/table.h"
#include "tercel/inspect.h"

namespace tercel::cli {
namespace {

constexpr int kRowHeight = 30;
constexpr int kTrackWidth = 12;
constexpr int kBarWidth = 120;

constexpr std::string_view kLayerStyle = R"(<style>
.layers { display: flex; align-items: flex-start }
.layers > svg { flex: none; margin-top: 30px }
.layers table { margin: 0; white-space: nowrap }
.layers td, .layers th { height: 30px; padding: 0 10px }
.layers .name { max-width: 24em; overflow: hidden; text-overflow: ellipsis }
.layers td > svg { display: block }
.edge { fill: none; stroke: #888; stroke-width: 1.5 }
.bar { display: inline-block; height: 12px; background: #4a7fc1 }
.noise { background: #d9822b }
.first { fill: #4a7fc1; color: #4a7fc1 } .second { fill: #d9822b; color: #d9822b }
path.first { opacity: .5 } path.second { fill: none; stroke: #d9822b; stroke-width: 1.2 }
</style>
)";

// A dot for each layer, beside its row. An edge that passes over rows has a track to itself for as long.
std::string graph_drawing(const std::vector<LayerInfo>& layers) {
  std::vector<std::size_t> last_reader(layers.size());
  for (std::size_t i = 0; i < layers.size(); ++i) {
    for (const std::size_t source : layers[i].sources) last_reader[source] = i;
  }
  std::vector<std::size_t> busy_until;  // for each track
  std::vector<int> columns;
  std::string edges;
  std::string dots;
  const auto y_of = [](std::size_t row) { return static_cast<int>(row) * kRowHeight + kRowHeight / 2; };
  for (std::size_t i = 0; i < layers.size(); ++i) {
    auto track = std::ranges::find_if(busy_until, [&](std::size_t end) { return end <= i; });
    if (track == busy_until.end()) track = busy_until.insert(track, 0);
    *track = last_reader[i];
    const int x = columns.emplace_back(static_cast<int>(track - busy_until.begin() + 1) * kTrackWidth);
    for (const std::size_t source : layers[i].sources) {
      edges += fmt::format("M{0} {1}V{2}C{0} {3} {4} {3} {4} {5}", columns[source], y_of(source), y_of(i - 1),
                           y_of(i) - kRowHeight / 2, x, y_of(i));
    }
    dots += fmt::format(R"(<circle cx="{}" cy="{}" r="4" class="{}"/>)", x, y_of(i),
                        layers[i].dtype == DType::kFloat32 || layers[i].dtype == DType::kFloat16 ? "first" : "second");
  }
  return fmt::format(R"(<svg width="{}" height="{}" role="img" aria-label="graph"><path class="edge" d="{}"/>{}</svg>)",
                     (busy_until.size() + 1) * kTrackWidth, layers.size() * kRowHeight, edges, dots);
}

// One over the other. Heights are square roots, so that the tails show.
std::string histogram_drawing(const Histograms& histograms) {
  constexpr int kBinWidth = 4;
  constexpr float kHeight = kRowHeight - 4;
  const float most = std::max({std::ranges::max(histograms.first), std::ranges::max(histograms.second), 1e-9F});
  const auto outline_of = [&](const auto& shares) {
    std::string path = fmt::format("M0 {}", kHeight);
    for (const float share : shares)
      path += fmt::format("V{:.0f}h{}", kHeight - (kHeight - 1) * std::sqrt(share / most), kBinWidth);
    return path + fmt::format("V{}", kHeight);
  };
  return fmt::format(R"(<svg width="{}" height="{}" role="img" aria-label="histograms">)"
                     R"(<path class="first" d="{}"/><path class="second" d="{}"/></svg>)",
                     Histograms::kBins * kBinWidth, kHeight, outline_of(histograms.first),
                     outline_of(histograms.second));
}

std::string bar_cells(const std::string& number, double share, std::string_view kind) {
  return fmt::format(R"(<td class="number">{}</td><td><span class="bar {}" style="width: {:.0f}px"></span></td>)",
                     number, kind, kBarWidth * (share > 0 ? std::min(share, 1.0) : 0));
}

std::string noise_cells(const Difference& noise) {
  constexpr double kNoNoise = 60;  // dB
  return bar_cells(std::isinf(noise.snr) && noise.snr > 0 ? "equal" : fmt::format("{:.1f}", noise.snr),
                   1 - noise.snr / kNoNoise, "noise") +
         fmt::format(R"(<td class="number">{:.3g}</td><td>{}</td><td>{:.3g}</td>)", noise.histograms.low,
                     histogram_drawing(noise.histograms), noise.histograms.high);
}

std::string layer_table(const ReportPage& page, const std::vector<LayerInfo>& layers) {
  std::map<std::string_view, double> times;
  double longest = 0;
  for (const Step& step : page.steps) longest = std::max(longest, times[step.name] += 1000 * step.seconds);
  std::map<std::string_view, const Difference*> noises;
  for (const Difference& noise : page.noise) noises[noise.name] = &noise;
  std::string html = "<table>\n<tr><th>layer</th><th>type</th><th>reads</th><th>shape</th>";
  if (!times.empty()) html += R"(<th class="number">ms</th><th>time</th>)";
  if (!noises.empty()) html += R"(<th class="number">SNR, dB</th><th>noise</th><th></th><th>histograms</th><th></th>)";
  html += "</tr>\n";
  for (const LayerInfo& layer : layers) {
    const std::string type = type_text(layer.dtype, layer.shape);
    html += fmt::format(R"(<tr><td class="name" title="{0}">{0}</td><td>{1}</td><td>{2}</td><td>{3}</td>)",
                        html_escaped(layer.name), html_escaped(layer.type), name_of(layer.dtype),
                        type.substr(type.find('[')));
    const double time = times.contains(layer.name) ? std::exchange(times[layer.name], 0) : 0;
    if (!times.empty()) html += bar_cells(time > 0 ? fmt::format("{:.3f}", time) : "", time / longest, "time");
    const auto named = std::find_if(layer.tensors.rbegin(), layer.tensors.rend(),
                                    [&](const std::string& name) { return noises.contains(name); });
    if (!noises.empty())
      html += named != layer.tensors.rend() ? noise_cells(*noises[*named]) : R"(<td colspan="5"></td>)";
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

}  // namespace

void ReportPage::write(const Graph& graph, const std::string& path) const {
  const std::vector<LayerInfo> layers = outline(graph);
  std::string key =
      R"(A layer's dot is <b class="first">blue</b> if it reads floats, and <b class="second">orange</b> if it reads integers.)";
  if (!steps.empty()) key += " The time of layers that share a kernel stands at the first of them.";
  key += noise.empty()
             ? " There is no noise to show: a model that Tercel has quantized keeps it, and tercel compare measures it."
             : fmt::format(R"( Histograms are of <b class="first">{}</b> and of <b class="second">{}</b>.)",
                           html_escaped(first), html_escaped(second));
  const std::string body = fmt::format("{}<h2>Layers</h2>\n<p>{}</p>\n<div class=\"layers\">{}\n{}</div>\n{}",
                                       kLayerStyle, key, graph_drawing(layers), layer_table(*this, layers), more);
  in_file(path, [&] { write_file(path, {html_page(title, body)}); });
}

}  // namespace tercel::cli
