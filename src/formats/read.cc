#include "formats/read.h"

#include <array>

#include "base/file.h"
#include "base/text.h"
#include "formats/native/native.h"
#include "formats/onnx/import.h"
#include "formats/openvino/import.h"
#include "formats/tflite/import.h"
#include "tercel/graph.h"

namespace tercel {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kHailoAdvice = "Give the ONNX or TFLite file that it was made from";

struct ForeignFormat {
  std::size_t offset;
  std::string_view magic;
  std::string_view what;
  std::string_view advice;
};

// What people give in place of a model.
constexpr std::array<ForeignFormat, 12> kForeignFormats = {{
    {0, "\x01HEF", "a Hailo executable (.hef), which holds code for Hailo's chip alone", kHailoAdvice},
    {257, "ustar", "a tar archive", "Unpack it, and give the .onnx or .tflite file inside"},
    {0, "\x1f\x8b", "a gzip archive", "Unpack it, and give the .onnx or .tflite file inside"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint, a .keras file or a MediaPipe .task bundle",
     "Export the model to ONNX or TFLite, or give the .tflite file inside"},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint", "Export the model with torch.onnx.export"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", "Convert it to TFLite or ONNX"},
    {8, "{\"", "a safetensors file, which holds weights but no network", "Export the model to ONNX"},
    {4, "ORTM", "a model in ONNX Runtime's own format (.ort)", "Give the .onnx file that it was made from"},
    {0, "version https://git-lfs", "a Git LFS pointer, not the file that it points to", "Run 'git lfs pull'"},
    {0, "\xff\xd8\xff", "a JPEG picture", "Give the model first, and then the pictures"},
    {0, "\x89PNG", "a PNG picture", "Give the model first, and then the pictures"},
    {0, "\x93NUMPY", "a NumPy array", "Give the model first, and then its input"},
}};

bool has_at(std::string_view bytes, std::size_t offset, std::string_view magic) {
  return bytes.size() >= offset && bytes.substr(offset).starts_with(magic);
}

// From the first '<' on, if only spaces and the bytes of a byte-order mark come before it. Zeros are UTF-16's.
std::string_view markup_in(std::string_view bytes) {
  const std::size_t start = std::min(bytes.find_first_not_of(" \t\r\n\xEF\xBB\xBF\xFE\xFF\0"sv), bytes.size());
  return has_at(bytes, start, "<") ? bytes.substr(start) : std::string_view();
}

// Weights may start with any bytes, those of another format too.
void refuse_weights_beside_xml(const std::filesystem::path& path) {
  if (lower_extension(path) != ".bin") return;
  for (const char* extension : {".xml", ".XML"}) {
    const std::filesystem::path xml = std::filesystem::path(path).replace_extension(extension);
    if (std::error_code ignored; exists(xml, ignored)) {
      unsupported("this holds only the weights of an OpenVINO IR model. Give its .xml file, {}", xml.string());
    }
  }
}

[[noreturn]] void refuse_foreign(std::string_view bytes, const std::filesystem::path& path) {
  if (bytes.empty()) invalid_model("the file is empty; download or export the model again");
  const std::string extension = lower_extension(path);
  // A Hailo archive is a tar file, perhaps compressed, with the network in a member named *.hn.
  if (extension == ".har" || (has_at(bytes, 257, "ustar") && bytes.find(".hn\0"sv) != std::string_view::npos)) {
    unsupported("this is a Hailo archive (.har), the Dataflow Compiler's own format. {}", kHailoAdvice);
  }
  for (const ForeignFormat& format : kForeignFormats) {
    if (has_at(bytes, format.offset, format.magic) || (extension == ".hef" && &format == kForeignFormats.data())) {
      unsupported("this is {}. {}", format.what, format.advice);
    }
  }
  if (extension == ".bin") {
    unsupported(
        "this is no model, but may be the weights of one in OpenVINO IR. Give the .xml file that belongs to it");
  }
  invalid_model(
      "this is not an ONNX, TFLite or OpenVINO IR model, or its start is damaged. Give a .onnx, .tflite, .xml or "
      ".tercel file");
}

}  // namespace

ir::Graph read_graph(const SharedBytes& file, const std::filesystem::path& path) {
  const std::string_view bytes = file.text();
  if (native::looks_like_model(bytes)) return native::import_model(file);
  if (has_at(bytes, 4, "TFL3")) return tflite::import_model(file);
  refuse_weights_beside_xml(path);
  if (onnx::looks_like_model(bytes)) return onnx::import_model(file, path);
  const std::string_view markup = markup_in(bytes);
  if (markup.empty()) refuse_foreign(bytes, path);
  if (markup.starts_with("<!DOCTYPE") || markup.starts_with("<!doctype") || markup.starts_with("<html")) {
    unsupported("this is a web page, as a failed download leaves. Download the model's raw file");
  }
  return openvino::import_model(bytes, path);
}

Graph read(const std::filesystem::path& path) {
  return in_file(path, [&] { return Graph(read_graph(read_file(path), path)); });
}

Graph read(std::span<const std::byte> bytes) {
  return Graph(read_graph(SharedBytes::copy_of(bytes.data(), bytes.size()), {}));
}

}  // namespace tercel
