// What the modules share: ownership, errors and properties in GLib's object system.
#pragma once

#include <glib-object.h>

#include "capture/source.h"

namespace tercel {

template <auto kFree>
struct FreeWith {
  template <class T>
  void operator()(T* pointer) const {
    kFree(pointer);
  }
};
template <class T, auto kFree = g_object_unref>
using Owned = std::unique_ptr<T, FreeWith<kFree>>;

// Takes over a string that GLib allocated.
inline std::string taken(char* text) {
  const Owned<char, g_free> owned(text);
  return text == nullptr ? "" : text;
}

// Receives a function's GError.
class Failure {
 public:
  Failure() = default;
  Failure(const Failure&) = delete;
  Failure& operator=(const Failure&) = delete;
  ~Failure() { g_clear_error(&error_); }

  GError** out() {
    g_clear_error(&error_);
    return &error_;
  }
  explicit operator bool() const { return error_ != nullptr; }
  const GError* operator->() const { return error_; }
  bool is(GQuark domain, int code) const { return g_error_matches(error_, domain, code) != 0; }

 private:
  GError* error_ = nullptr;
};

inline GParamSpec* property_of(void* object, const char* name) {
  return g_object_class_find_property(G_OBJECT_GET_CLASS(object), name);
}

}  // namespace tercel
