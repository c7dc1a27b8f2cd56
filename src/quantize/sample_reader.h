// From folders, files, pictures and stacks of arrays to the inputs of one run after another.
#pragma once

#include <deque>

#include "formats/npy.h"
#include "tercel/model.h"
#include "tercel/samples.h"

namespace tercel::quantizer {

// A tensor for each input of a model.
using Run = std::vector<Tensor>;

Outputs run_on(const Model& model, const Run& run);

class SampleReader {
 public:
  // `preprocess` is for pictures, as `choose_preprocess` takes it.
  SampleReader(const Samples& samples, Model model, std::optional<Preprocess> preprocess);

  // Inputs that own their memory, and hold only finite numbers. Empty at the end; a stream with none at all is an
  // error.
  std::optional<Run> next();
  // The picture that an input of the last run was made from, if any.
  const std::optional<Image>& picture(std::size_t input) const { return streams_[input].picture; }
  // Set once an input has taken a picture.
  const std::optional<Preprocess>& preprocess(std::size_t input) const { return streams_[input].preprocess; }

  int64_t count() const { return count_; }
  // How many runs there will be in all, as far as that can be told yet, or 0.
  int64_t expected_count() const;

 private:
  // An array that is taken a run at a time.
  struct Stack {
    std::variant<TensorView, NpyFile> array;
    int64_t rows_per_run = 0;  // of its first axis; 0 if all of it is one run
    bool drops_axis = false;
    int64_t runs = 0;
    int64_t taken = 0;
  };
  struct Stream {
    std::deque<SampleInput> waiting;
    std::optional<Stack> stack;
    std::string source;  // for errors
    std::optional<Image> picture;
    std::optional<Preprocess> preprocess;
  };

  bool take_sample();
  std::optional<Tensor> next_for(std::size_t input);
  void open_next(std::size_t input);
  static Stack stack_of(std::variant<TensorView, NpyFile> array, const TensorInfo& input);
  static Tensor next_of(Stack& stack);

  Samples samples_;
  Model model_;
  std::optional<Preprocess> given_;
  std::vector<Stream> streams_;
  int64_t count_ = 0;
  std::size_t taken_ = 0;  // of `samples_`
};

}  // namespace tercel::quantizer
