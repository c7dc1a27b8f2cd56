/// All of Tercel's C++ interface.
#pragma once

#include "tercel/camera.h"
#include "tercel/compare.h"
#include "tercel/devices.h"
#include "tercel/error.h"
#include "tercel/graph.h"
#include "tercel/image.h"
#include "tercel/inspect.h"
#include "tercel/learning.h"
#include "tercel/model.h"
#include "tercel/preprocess.h"
#include "tercel/quantize.h"
#include "tercel/samples.h"
#include "tercel/stream.h"
#include "tercel/system.h"
#include "tercel/tasks.h"
#include "tercel/tensor.h"
