// Runs a detector on every frame of a 2160x1620 camera at 20 frames a second, and accounts for each frame:
//
//   watch aravis://127.0.0.1 coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite 300
//
// Without a camera, try aravis://Fake_1, or start `arv-fake-gv-camera-0.8 -i 127.0.0.1`.
#include <chrono>
#include <iostream>
#include <string>

#include "tercel/tercel.h"

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "Usage: watch SOURCE MODEL SECONDS\n";
    return 2;
  }
  const tercel::Detector detector(tercel::load(argv[2]));
  detector.model().warmup();  // before the camera starts, so that the first frame is as quick as any
  const auto end = std::chrono::steady_clock::now() + tercel::Seconds(std::stod(argv[3]));

  const tercel::Camera camera(
      argv[1], {.strategy = tercel::Strategy::all(),
                .features = {{"Width", 2160}, {"Height", 1620}, {"AcquisitionFrameRate", 20}},
                .on_event = [](const tercel::CameraEvent& event) { std::cout << event.message + '\n'; }});
  for (const auto& [frame, detections] : tercel::stream(camera, detector)) {
    if (frame.number % 200 == 0) std::cout << "frame " << frame.number << ": " << detections.size() << " found\n";
    if (std::chrono::steady_clock::now() >= end) break;
  }

  const tercel::CameraStats stats = camera.stats();
  std::cout << stats.delivered << " delivered, " << stats.skipped << " skipped, " << stats.incomplete << " incomplete, "
            << stats.missing << " missing, " << stats.reconnects << " reconnects\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
