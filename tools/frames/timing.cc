// The C++ side of `./dev frames`: timing MODEL THREADS FORMAT FILE
//
// FILE is a JPEG picture if FORMAT is "jpeg", and else a .npy frame. For each number of seconds on standard input, it
// prints the id of the best result and the time of each run.
#include <tercel/tasks.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

namespace {

int best_id(const tercel::Result& result) {
  if (const auto* classes = std::get_if<std::vector<tercel::Class>>(&result)) return classes->at(0).id;
  return std::get<std::vector<tercel::Detection>>(result).at(0).id;
}

void time_runs(const std::vector<std::string>& arguments) {
  const tercel::Task task(tercel::load(arguments.at(1), {.threads = std::stoi(arguments.at(2))}));
  // Several, as a camera has, so that the frame is not in the cache.
  std::vector<tercel::Tensor> frames;
  for (int i = 0; arguments.at(3) != "jpeg" && i < 4; ++i) frames.push_back(tercel::Tensor::open(arguments.at(4)));
  std::size_t turn = 0;
  for (double seconds = 0; std::scanf("%lf", &seconds) == 1; std::fflush(stdout)) {
    for (double took = 0; seconds > 0; seconds -= took) {
      const auto start = std::chrono::steady_clock::now();
      const int id = best_id(task(
          frames.empty() ? tercel::Image::open(arguments.at(4))
                         : tercel::Image(frames[turn++ % frames.size()], tercel::pixel_format_named(arguments[3]))));
      took = tercel::Seconds(std::chrono::steady_clock::now() - start).count();
      std::printf("%d:%g ", id, took);
    }
    std::printf("\n");
  }
}

}  // namespace

int main(int argc, char** argv) try { time_runs({argv, argv + argc}); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
