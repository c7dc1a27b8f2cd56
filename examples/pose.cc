// Draws people's skeletons, with a pose model that is first given another output and another size:
//
//   pose human-pose-estimation-0001.xml street.jpg skeletons.jpg
#include <tercel/tasks.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fprintf(stderr, "usage: pose MODEL PICTURE DRAWN\n");
    return 2;
  }
  try {
    tercel::Graph graph = tercel::read(argv[1]);
    // Programs that look for the heatmaps' peaks themselves want a pooled copy. PoseEstimator does without it.
    graph.rename("Mconv7_stage2_L2", "heatmaps");
    graph.add_node("MaxPool", {"heatmaps"}, {"pooled"},
                   {{"kernel_shape", tercel::Shape{3, 3}}, {"pads", tercel::Shape{1, 1, 1, 1}}});
    graph.add_output("pooled");
    graph.reshape({{"data", {1, 3, 256, 344}}});
    for (const tercel::TensorInfo& output : graph.outputs()) {
      std::printf("%s: %dx%d\n", output.name.c_str(), static_cast<int>(output.shape[2]),
                  static_cast<int>(output.shape[3]));
    }

    const tercel::Image picture = tercel::Image::open(argv[2]);
    // The new size suits pictures of about 4:3, which may fill it. Without `preprocess`, they are letterboxed.
    const tercel::Preprocess filling{.color = tercel::Color::kBgr, .resize = tercel::Fit::kStretch};
    const std::vector<tercel::Pose> poses =
        tercel::PoseEstimator(tercel::load(graph), {.preprocess = filling})(picture);
    for (const tercel::Pose& pose : poses) {
      std::printf("a person with the score %.2f at %.0f, %.0f\n", pose.score, pose.box.x0, pose.box.y0);
    }
    tercel::draw(picture, poses).save(argv[3]);
  } catch (const tercel::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
