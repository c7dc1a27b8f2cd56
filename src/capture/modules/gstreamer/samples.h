// From GStreamer's buffers to Tercel's pixels, without a copy.
#pragma once

#include "capture/modules/gstreamer/pipeline.h"

namespace tercel {

using Sample = Owned<GstSample, gst_sample_unref>;

// What `pixels_of` takes. A source that now gives `offered` is converted to one of these, if it is none.
Caps readable_caps(const GstCaps* offered);

// Empty if the buffer does not hold a whole picture.
std::optional<Pixels> pixels_of(GstSample* sample);

}  // namespace tercel
