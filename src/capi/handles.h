// What the C interface's handles are, and how an exception becomes a status.
#pragma once

#include <tercel.h>

#include <exception>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "tercel/image.h"
#include "tercel/model.h"

struct tercel_model {
  tercel::Model model;
};

struct tercel_job {
  tercel::Job job;
};

struct tercel_image {
  tercel::Image image;
};

struct tercel_tensors {
  explicit tercel_tensors(tercel::Outputs tensors);

  tercel::Outputs tensors;
  std::vector<tercel_tensor> views;
};

namespace tercel::capi {

// Keeps the message for tercel_last_error.
tercel_status status_of(const std::exception_ptr& failure);

template <class Body>
tercel_status guarded(const Body& body) {
  try {
    body();
    return TERCEL_OK;
  } catch (const std::exception&) {
    return status_of(std::current_exception());
  }
}

// Sets `*result` to a new handle for what `body` gives, or to null.
template <class Handle, class Body>
tercel_status make_handle(Handle** result, const Body& body) {
  return guarded([&] {
    if (result == nullptr) invalid_argument("the pointer for the result is NULL");
    *result = nullptr;
    *result = new Handle{body()};
  });
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) invalid_argument("`{}` is NULL", name);
  return pointer;
}

template <class T>
std::span<T> list(T* first, std::size_t count, std::string_view name) {
  return {count == 0 ? first : required(first, name), count};
}

// For a struct with `rank` and `shape`.
template <class Struct>
Shape shape_of(const Struct& given) {
  if (given.rank > TERCEL_MAX_RANK) invalid_argument("a rank is {}, but the most is {}", given.rank, TERCEL_MAX_RANK);
  return {given.shape, given.shape + given.rank};
}

}  // namespace tercel::capi
