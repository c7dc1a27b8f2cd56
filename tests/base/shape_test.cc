#include "base/shape.h"

#include <gtest/gtest.h>

namespace tercel {
namespace {

TEST(Shape, BroadcastsAsNumPyDoes) {
  EXPECT_EQ(broadcast({8, 1, 6, 1}, {7, 1, 5}), (Shape{8, 7, 6, 5}));
  EXPECT_THROW(broadcast({2, 1}, {8, 4, 3}), Error);
}

}  // namespace
}  // namespace tercel
