// Checked access to the lists of a verified FlatBuffer, any of which may be missing.
#pragma once

// FlexBuffers can read a number from a string, and would need a compiled library to do so whatever the locale.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "tflite_generated.h"

namespace tercel::tflite {

template <class T>
std::size_t count_of(const flatbuffers::Vector<T>* list) {
  return list == nullptr ? 0 : list->size();
}

template <class Table>
const Table& entry(const flatbuffers::Vector<flatbuffers::Offset<Table>>* list, std::size_t index,
                   std::string_view what) {
  if (index >= count_of(list)) invalid_model("this TFLite model is damaged: it has no {} number {}", what, index);
  return *list->Get(static_cast<flatbuffers::uoffset_t>(index));
}

// The verifier does not promise that 8-byte elements are aligned, so they are copied as bytes.
template <class To, class From>
std::vector<To> numbers_in(const flatbuffers::Vector<From>* list) {
  std::vector<From> numbers(count_of(list));
  if (!numbers.empty()) std::memcpy(numbers.data(), list->Data(), numbers.size() * sizeof(From));
  return {numbers.begin(), numbers.end()};
}

template <class Byte>
std::string_view bytes_in(const flatbuffers::Vector<Byte>* list) {
  return list == nullptr ? std::string_view()
                         : std::string_view(reinterpret_cast<const char*>(list->Data()), list->size());
}

}  // namespace tercel::tflite
