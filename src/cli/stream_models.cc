#include "cli/stream_models.h"

namespace tercel::cli {
namespace {

Json model_result_json(const std::string& path, const Result& result) {
  Json json = {{"model", path}};
  json.update(result_json(result));
  return json;
}

}  // namespace

void add_model_clauses(CLI::App& command, std::vector<ModelArguments>& models) {
  command.require_subcommand(0, 0)->validate_positionals();
  // Otherwise the second `also` would be taken for one more of the first models.
  command.get_option("MODEL")->check((!CLI::IsMember({"also", "each"})).description(""));
  for (const bool each : {false, true}) {
    const auto parsed = std::make_shared<ModelArguments>();
    CLI::App& clause = *command.add_subcommand(
        each ? "each" : "also", each ? "each MODEL [OPTIONS]: a model for each thing that the detector before it finds"
                                     : "also MODEL [OPTIONS]: one more model, with task options of its own");
    clause.add_option("MODEL", parsed->path, "The model")->required()->type_name("");
    add_task_options(clause, parsed->task);
    clause.fallthrough()->immediate_callback()->callback([parsed, each, &models] {
      parsed->each = each;
      models.push_back(std::exchange(*parsed, {}));
    });
  }
}

StreamModels::StreamModels(const std::vector<ModelArguments>& models, const CommonArguments& common) {
  for (const ModelArguments& given : models) {
    const std::string& path = given.path;
    const Model model = load(path, common.load_options(path));
    const Task task = in_context([&] { return path; }, [&] { return make_task(model, given.task); });
    model.warmup();
    if (!given.each) {
      stages_.push_back({path, task});
      continue;
    }
    Stage& stage = stages_.back();
    stage.each_paths.push_back(path);
    stage.each.push_back(task);
    in_context([&] { return stage.path; }, [&] { return Cascade(stage.task, stage.each); });
  }
}

StreamModels::Answer StreamModels::run(const Image& image, bool drawing) const {
  Answer answer{.results = Json::array()};
  std::vector<Result> shown;
  for (const Stage& stage : stages_) {
    if (stage.each.empty()) {
      answer.results.push_back(model_result_json(stage.path, shown.emplace_back(stage.task(image))));
      continue;
    }
    const std::vector<Crop> crops = Cascade(stage.task, stage.each)(image);
    std::vector<Detection> detections;
    for (const Crop& crop : crops) detections.push_back(crop.detection);
    Json json = model_result_json(stage.path, detections);
    for (std::size_t i = 0; i < crops.size(); ++i) {
      for (std::size_t task = 0; task < stage.each.size(); ++task) {
        json["detections"][i]["results"].push_back(model_result_json(stage.each_paths[task], crops[i].results[task]));
      }
    }
    answer.results.push_back(std::move(json));
    for (Result& result : results_of(crops)) shown.push_back(std::move(result));
  }
  if (drawing) answer.drawn = draw(image, shown);
  return answer;
}

}  // namespace tercel::cli
