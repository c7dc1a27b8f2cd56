// The kinds of source, and the modules that most of them are in.
#pragma once

#include "base/module.h"
#include "capture/source.h"

namespace tercel {

inline constexpr ModuleInfo kGstreamer = {"gstreamer", "GStreamer",
                                          "gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-libav",
                                          "pkg-config libgstreamer-plugins-base1.0-dev"};
inline constexpr ModuleInfo kAravis = {"aravis", "Aravis", "libaravis-0.8-0",
                                       "pkg-config libaravis-dev libusb-1.0-0-dev"};

inline const Driver& driver(const ModuleInfo& module) { return *static_cast<const Driver*>(load_module(module)); }
inline const VideoDriver& video_driver() { return static_cast<const VideoDriver&>(driver(kGstreamer)); }

// A folder of pictures, or one picture.
std::unique_ptr<Source> open_pictures(const Connection& connection);

inline std::unique_ptr<Source> open_source(Connection& connection) {
  if (connection.address.kind == Address::Kind::kPictures) return open_pictures(connection);
  return driver(connection.address.kind == Address::Kind::kAravis ? kAravis : kGstreamer).open(connection);
}

}  // namespace tercel
