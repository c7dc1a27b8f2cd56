// What the name of a source means, and which parts of it are secret.
#pragma once

#include "capture/source.h"

namespace tercel {

Address parse_address(const std::string& source);

// `source` as messages show it. Unlike `without_passwords`, this knows where a password of any shape ends.
std::string shown_name(const std::string& source, const Address& address);

// The description, if `text` is a pipeline: "gst://DESCRIPTION", or elements joined by " ! ".
std::optional<std::string> pipeline_in(const std::string& text);

bool is_picture_name(const std::filesystem::path& path);

}  // namespace tercel
