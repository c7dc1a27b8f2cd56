// The results of tasks, which are plain tuples in Python.
#include <nanobind/stl/array.h>

#include "arrays.h"
#include "tasks.h"

namespace tercel::python {
namespace {

class ResultMaker {
 public:
  nb::object operator()(const Box& box) const { return box_(box.x0, box.y0, box.x1, box.y1); }
  nb::object operator()(const Keypoint& point) const { return keypoint_(point.x, point.y, point.score); }
  nb::object operator()(const Class& found) const {
    return types_.attr("Class")(found.id, label_to_python(found.label), found.score);
  }
  nb::object operator()(const Detection& found) const {
    return types_.attr("Detection")(found.id, label_to_python(found.label), found.score, (*this)(found.box),
                                    (*this)(found.keypoints));
  }
  nb::object operator()(const Pose& pose) const {
    return types_.attr("Pose")(pose.score, (*this)(pose.box), (*this)(pose.keypoints));
  }
  nb::object operator()(const Segment& found) const {
    return types_.attr("Segment")(found.id, label_to_python(found.label), found.share, (*this)(found.box));
  }
  nb::object operator()(const Segmentation& found) const {
    return types_.attr("Segmentation")(to_python(found.mask), (*this)(found.box), (*this)(found.segments));
  }
  nb::object operator()(const Embedding& embedding) const {
    Tensor tensor(DType::kFloat32, {std::ssize(embedding)});
    std::ranges::copy(embedding, tensor.values<float>().begin());
    return to_python(tensor);
  }
  template <class Item>
  nb::object operator()(const std::vector<Item>& items) const {
    nb::list list;
    for (const Item& item : items) list.append((*this)(item));
    return list;
  }

 private:
  nb::object types_ = nb::module_::import_("tercel._types");
  nb::object box_ = types_.attr("Box");
  nb::object keypoint_ = types_.attr("Keypoint");
};

std::vector<Keypoint> to_keypoints(nb::handle points) {
  std::vector<Keypoint> keypoints;
  for (const auto& [x, y, score] :
       nb::cast<std::vector<std::array<float, 3>>>(from_arguments("plain_points")(points))) {
    keypoints.push_back({x, y, score});
  }
  return keypoints;
}

// Of any tuple that starts with an id, a label and a number.
Class to_class(nb::handle item) { return {nb::cast<int>(item[0]), to_text(item[1]), nb::cast<float>(item[2])}; }

template <class Convert>
auto each_of(nb::handle items, const char* type, const Convert& convert) {
  std::vector<decltype(convert(items))> converted;
  for (const nb::handle item : items) {
    if (!nb::isinstance(item, from_package(type))) refuse_type(std::string("expected a tercel.") + type, item);
    converted.push_back(convert(item));
  }
  return converted;
}

}  // namespace

nb::object label_to_python(const std::string& label) {
  return nb::steal(PyUnicode_DecodeUTF8(label.data(), std::ssize(label), "replace"));
}

nb::object to_python(const Result& result) { return std::visit(ResultMaker(), result); }

Box to_box(nb::handle box) {
  const auto [x0, y0, x1, y1] = nb::cast<std::array<float, 4>>(from_arguments("plain_box")(box));
  return {x0, y0, x1, y1};
}

Embedding to_embedding(nb::handle embedding) {
  const Array array(from_arguments("plain_embedding")(embedding), false, [] { return "the embedding"; });
  const auto* numbers = static_cast<const float*>(array.view().data);
  return {numbers, numbers + array.view().shape[0]};
}

Region to_region(nb::handle box, nb::handle landmarks) {
  return {box.is_none() ? std::nullopt : std::optional(to_box(box)),
          landmarks.is_none() ? std::vector<Keypoint>() : to_keypoints(landmarks)};
}

Result to_result(nb::handle result) {
  if (nb::isinstance(result, from_package("Segmentation"))) {
    return Segmentation{to_tensor(result[0], "the mask"), to_box(result[1]),
                        each_of(result[2], "Segment", [](nb::handle item) {
                          const Class named = to_class(item);
                          return Segment{named.id, named.label, named.score, to_box(item[3])};
                        })};
  }
  if (nb::hasattr(result, "dtype")) return to_embedding(result);
  if (!nb::isinstance<nb::list>(result)) refuse_type("expected what a task returns", result);
  if (nb::len(result) == 0 || nb::isinstance(result[0], from_package("Class")))
    return each_of(result, "Class", to_class);
  if (nb::isinstance(result[0], from_package("Pose"))) {
    return each_of(result, "Pose", [](nb::handle item) {
      return Pose{nb::cast<float>(item[0]), to_box(item[1]), to_keypoints(item[2])};
    });
  }
  return each_of(result, "Detection", [](nb::handle item) {
    const Class named = to_class(item);
    return Detection{named.id, named.label, named.score, to_box(item[3]), to_keypoints(item[4])};
  });
}

}  // namespace tercel::python
