#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <vector>

#include "harness.h"

namespace tercel::fuzz {
namespace {

using protozero::pbf_wire_type;

struct Field {
  protozero::pbf_tag_type tag = 0;
  pbf_wire_type type = pbf_wire_type::varint;
  std::uint64_t number = 0;
  std::string bytes;
};

// Empty if `message` is none.
std::vector<Field> split_message(const std::string& message) {
  std::vector<Field> fields;
  try {
    for (protozero::pbf_reader reader(message); reader.next();) {
      Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
      switch (field.type) {
        case pbf_wire_type::varint: field.number = reader.get_uint64(); break;
        case pbf_wire_type::fixed32: field.number = reader.get_fixed32(); break;
        case pbf_wire_type::fixed64: field.number = reader.get_fixed64(); break;
        default: field.bytes = reader.get_bytes();
      }
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return fields;
}

std::string join_message(const std::vector<Field>& fields) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const auto& [tag, type, number, bytes] : fields) {
    switch (type) {
      case pbf_wire_type::varint: writer.add_uint64(tag, number); break;
      case pbf_wire_type::fixed32: writer.add_fixed32(tag, static_cast<std::uint32_t>(number)); break;
      case pbf_wire_type::fixed64: writer.add_fixed64(tag, number); break;
      default: writer.add_bytes(tag, bytes);
    }
  }
  return message;
}

}  // namespace

void consume(std::string_view file) { exercise(read(as_bytes(file))); }

// Changes, drops or repeats one field at any depth, and puts the lengths around it right.
void mutate(std::string& file, Random& random) {
  std::vector<Field> fields = split_message(file);
  if (fields.empty()) {
    if (random() % 8 == 0) file.clear();  // an input that is left out, for one
    overwrite_number(file, random);
    return;
  }
  const auto pick = [&] { return fields.begin() + static_cast<std::ptrdiff_t>(random() % fields.size()); };
  auto field = pick();
  for (int i = 0; i < 2; ++i) {  // favour those that hold more
    if (const auto other = pick(); other->bytes.size() > 4 * (field->bytes.size() + 16)) field = other;
  }
  if (const auto choice = random() % 24; choice == 0) {
    fields.erase(field);
  } else if (choice == 1) {
    fields.insert(pick(), Field(*field));
  } else if (field->type == pbf_wire_type::length_delimited) {
    mutate(field->bytes, random);
  } else {
    field->number = awkward_number(random);
  }
  file = join_message(fields);
}

}  // namespace tercel::fuzz
