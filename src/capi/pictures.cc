// Pictures, and making inputs of them.
#include <algorithm>

#include "capi/handles.h"
#include "tercel/tasks.h"

namespace tercel::capi {
namespace {

std::optional<Preprocess> preprocess_of(const tercel_preprocess* given) {
  if (given == nullptr) return std::nullopt;
  Preprocess preprocess{.mean = std::to_array(given->mean), .pad = given->pad};
  if (std::ranges::count(given->std, 0.0F) < 3) preprocess.std = std::to_array(given->std);
  if (given->color != nullptr) preprocess.color = color_named(given->color);
  if (given->resize != nullptr) preprocess.resize = fit_named(given->resize);
  if (given->width != 0 || given->height != 0) preprocess.size = {given->width, given->height};
  if (given->interpolation != nullptr) preprocess.interpolation = interpolation_named(given->interpolation);
  if (given->align != nullptr) preprocess.align = align_named(given->align);
  return preprocess;
}

}  // namespace

extern "C" {

tercel_status tercel_image_open(const char* path, tercel_image** image) {
  return make_handle(image, [&] { return Image::open(required(path, "path")); });
}

tercel_status tercel_image_wrap(const tercel_plane* planes, size_t plane_count, int width, int height,
                                const char* format, tercel_image** image) {
  return make_handle(image, [&] {
    std::vector<Plane> wrapped;
    for (const auto& [data, row_stride] : list(planes, plane_count, "planes")) wrapped.push_back({data, row_stride});
    return Image(wrapped, {width, height}, pixel_format_named(required(format, "format")));
  });
}

void tercel_image_free(tercel_image* image) { delete image; }

tercel_status tercel_image_to_input(const tercel_image* image, const tercel_model* model, size_t position,
                                    const tercel_preprocess* preprocess, tercel_tensors** input) {
  return make_handle(input, [&] {
    const Model& target = required(model, "model")->model;
    const Preprocess chosen = choose_preprocess(target, preprocess_of(preprocess), position);
    const TensorInfo& port = target.inputs().at(position);
    return Outputs(std::make_shared<const std::vector<TensorInfo>>(1, port),
                   {prepare(required(image, "image")->image, port, chosen, target.threads()).tensor});
  });
}
}

}  // namespace tercel::capi
