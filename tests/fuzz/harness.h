// What the fuzzers share. Any file may be refused with a tercel::Error; whatever else happens is a fault.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <string_view>

#include "tercel/graph.h"

namespace tercel::fuzz {

using Random = std::minstd_rand;

// Each fuzzer defines these two.
void consume(std::string_view file);
// A change that keeps the file's structure, and so gets deeper than one of libFuzzer's own.
void mutate(std::string& file, Random& random);

// Runs `body`, which may refuse its input.
void attempt(const std::function<void()>& body);

// Describes, loads and plans `graph` on each device, and runs it if that is little work.
void exercise(const Graph& graph);

// Small more often than not, and otherwise near the edge of an integer type.
std::int64_t awkward_number(Random& random);
// Overwrites an aligned integer of 4 or 8 bytes with one.
void overwrite_number(std::string& bytes, Random& random);

// Writes a file into a folder that is removed at exit.
std::filesystem::path scratch_file(std::string_view name, std::string_view contents);

inline std::span<const std::byte> as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

}  // namespace tercel::fuzz
