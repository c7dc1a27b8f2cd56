#include "formats/tflite/metadata.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/labels.h"
#include "base/log.h"

namespace tercel::tflite {
namespace {

// Lets minizip read from memory.
struct MemoryStream {
  std::string_view bytes;
  ZPOS64_T position = 0;

  static MemoryStream& of(voidpf stream) { return *static_cast<MemoryStream*>(stream); }

  zlib_filefunc64_def functions() {
    zlib_filefunc64_def table{.opaque = this};
    table.zopen64_file = [](voidpf self, const void*, int) { return self; };
    table.zread_file = [](voidpf, voidpf stream, void* target, uLong size) -> uLong {
      const std::size_t count = of(stream).bytes.copy(static_cast<char*>(target), size, of(stream).position);
      of(stream).position += count;
      return count;
    };
    table.ztell64_file = [](voidpf, voidpf stream) { return of(stream).position; };
    table.zseek64_file = [](voidpf, voidpf stream, ZPOS64_T offset, int origin) {
      MemoryStream& self = of(stream);
      if (origin != ZLIB_FILEFUNC_SEEK_SET)
        offset += origin == ZLIB_FILEFUNC_SEEK_CUR ? self.position : self.bytes.size();
      self.position = std::min<ZPOS64_T>(offset, self.bytes.size());
      return offset == self.position ? 0L : -1L;
    };
    table.zclose_file = table.zerror_file = [](voidpf, voidpf) { return 0; };
    return table;
  }
};

// A file from the zip archive that follows the model. Tools that rewrite a model drop the archive but keep the
// metadata, so the file may be missing.
std::string packed_file(std::string_view model, const std::string& name) {
  constexpr ZPOS64_T kMaxBytes = 16 << 20;
  constexpr std::size_t kHeaderBytes = 30;  // from the start of a member to its name
  const auto refuse = [&] {
    invalid_model("this TFLite model is truncated or damaged in its file '{}'; download it again", name);
  };
  MemoryStream stream{model};
  zlib_filefunc64_def functions = stream.functions();
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen2_64("", &functions), unzClose);
  if (!archive || unzLocateFile(archive.get(), name.c_str(), 1) != UNZ_OK) {
    for (std::size_t at = 0; (at = model.find("PK\3\4", at)) != std::string_view::npos; ++at) {
      if (model.substr(std::min(at + kHeaderBytes, model.size())).starts_with(name)) refuse();
    }
    return {};
  }
  unz_file_info64 info{};
  if (unzGetCurrentFileInfo64(archive.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0) != UNZ_OK) refuse();
  if (info.uncompressed_size > kMaxBytes) {
    fail(ErrorKind::kLimit, "its file '{}' is larger than {} bytes, the limit", name, kMaxBytes);
  }
  std::string text(info.uncompressed_size, '\0');
  if (unzOpenCurrentFile(archive.get()) != UNZ_OK ||
      unzReadCurrentFile(archive.get(), text.data(), text.size()) != std::ssize(text) ||
      unzCloseCurrentFile(archive.get()) != UNZ_OK) {
    refuse();
  }
  return text;
}

// The first file of labels. Any others are translations.
std::vector<std::string> read_labels(const File& file, const schema::SubGraphMetadata& subgraph) {
  constexpr int kAxisLabels = 2;
  constexpr int kValueLabels = 3;
  for (std::size_t i = 0; i < count_of(subgraph.outputs()); ++i) {
    const auto* files = entry(subgraph.outputs(), i, "output").files();
    for (std::size_t j = 0; j < count_of(files); ++j) {
      const schema::AssociatedFile& labels = entry(files, j, "file");
      if (labels.type() != kAxisLabels && labels.type() != kValueLabels) continue;
      const std::string text = packed_file(file.bytes.text(), std::string(bytes_in(labels.name())));
      try {
        if (!text.empty()) return parse_labels(text);
      } catch (const Error& error) {
        warn(
            fmt::format("the labels in the model's file '{}' are not used: {}", bytes_in(labels.name()), error.what()));
      }
    }
  }
  return {};
}

std::optional<Preprocess> read_normalization(const schema::TensorMetadata& input) {
  for (std::size_t i = 0; i < count_of(input.process_units()); ++i) {
    const schema::Normalization* step = entry(input.process_units(), i, "step").step_as_Normalization();
    if (step == nullptr) continue;
    Preprocess preprocess;
    for (const auto& [stored, field] :
         {std::pair(step->mean(), &preprocess.mean), {step->deviation(), &preprocess.std}}) {
      const auto numbers = numbers_in<float>(stored);
      if (numbers.size() != 1 && numbers.size() != field->size()) return std::nullopt;  // not of a picture
      for (std::size_t c = 0; c < field->size(); ++c) {
        (*field)[c] = numbers[c % numbers.size()];
        if (!std::isfinite((*field)[c]) || preprocess.std[c] == 0)
          invalid_model("its metadata's normalization is damaged");
      }
    }
    return preprocess;
  }
  return std::nullopt;
}

}  // namespace

void read_metadata(const File& file, ir::Graph& graph) {
  for (std::size_t i = 0; i < count_of(file.model.metadata()); ++i) {
    const schema::MetadataEntry& stored = entry(file.model.metadata(), i, "metadata");
    if (bytes_in(stored.name()) != "TFLITE_METADATA") continue;
    const std::string_view bytes = file.buffer(stored.buffer()).substr(0, FLATBUFFERS_MAX_BUFFER_SIZE - 1);
    const std::vector<std::uint8_t> aligned(bytes.begin(), bytes.end());
    if (!flatbuffers::Verifier(aligned.data(), aligned.size()).VerifyBuffer<schema::Metadata>("M001")) {
      invalid_model("this TFLite model's metadata is damaged; download or export the model again");
    }
    const auto* subgraphs = flatbuffers::GetRoot<schema::Metadata>(aligned.data())->subgraphs();
    if (count_of(subgraphs) == 0) return;
    const schema::SubGraphMetadata& subgraph = entry(subgraphs, 0, "subgraph");
    graph.labels = read_labels(file, subgraph);
    // A uint8 input takes pixels as they are. Its metadata describes the float model that it was made from.
    if (count_of(subgraph.inputs()) > 0 && !graph.inputs.empty() &&
        graph[graph.inputs[0].value].dtype != DType::kUint8) {
      graph.preprocess = read_normalization(entry(subgraph.inputs(), 0, "input"));
    }
    return;
  }
}

}  // namespace tercel::tflite
