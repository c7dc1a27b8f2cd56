// Raising errors, and adding to them where they happened.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <new>
#include <string>
#include <utility>

#include "tercel/error.h"

namespace tercel {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void invalid_model(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::kInvalidModel, format, std::forward<Args>(args)...);
}

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::kUnsupported, format, std::forward<Args>(args)...);
}

template <class... Args>
[[noreturn]] void invalid_argument(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::kInvalidArgument, format, std::forward<Args>(args)...);
}

// Runs `body`. An error from it gets the text of `place()`, such as a file or a node, put in front.
template <class Place, class Body>
decltype(auto) in_context(const Place& place, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", place(), error.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::kLimit, "{}: out of memory", place());
  }
}

}  // namespace tercel
