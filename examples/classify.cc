// Says what a picture shows:
//
//   classify mobilenet_v2_1.0_224_inat_bird_quant.tflite inat_bird_labels.txt parrot.jpg
#include <tercel/tasks.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fprintf(stderr, "usage: classify MODEL LABELS PICTURE\n");
    return 2;
  }
  try {
    // A model that does not say how it takes pictures also needs `.preprocess`.
    const tercel::Classifier classify(tercel::load(argv[1]), {.labels = tercel::read_labels(argv[2])});
    for (const auto& [id, label, score] : classify(tercel::Image::open(argv[3]))) {
      std::printf("%.3f %4d %s\n", score, id, label.c_str());
    }
  } catch (const tercel::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
