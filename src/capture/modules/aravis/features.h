// A GenICam camera's features, by name. One thread at a time may use a camera.
#pragma once

#include <arv.h>

#include "capture/modules/glib.h"

namespace tercel {

// Throws if `failure` holds an error. `what` is what could not be done.
void check(const Failure& failure, std::string_view what);

// Null if the camera has none. A standard name also finds its older form: ExposureTime finds ExposureTimeAbs.
ArvGcFeatureNode* find_feature(ArvCamera* camera, const std::string& name);

Setting read_feature(ArvCamera* camera, const std::string& name);
// Runs a command, whatever the value. `check_range` refuses a number outside the bounds that the camera states.
void write_feature(ArvCamera* camera, const std::string& name, const Setting& value, bool check_range);
void run_command(ArvCamera* camera, const std::string& name);

// Whether it can be set only while the camera is stopped.
bool needs_stop(ArvCamera* camera, const std::string& name);

// What the camera has made of `wanted`, if that is something else.
std::optional<std::string> difference(ArvCamera* camera, const std::string& name, const Setting& wanted);

}  // namespace tercel
