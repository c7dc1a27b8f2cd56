/* Says what a picture shows, through the C interface:
 *
 *   cc classify.c $(pkg-config --cflags --libs tercel) -o classify
 *   ./classify mobilenet_v2_1.0_224_inat_bird_quant.tflite parrot.jpg
 */
#include <stdio.h>
#include <stdlib.h>
#include <tercel.h>

static void check(tercel_status status) {
  if (status == TERCEL_OK) return;
  fprintf(stderr, "%s\n", tercel_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: classify MODEL PICTURE\n");
    return 2;
  }
  tercel_model* model;
  check(tercel_load(argv[1], &(tercel_load_options){.dequantize = true}, &model));

  /* A model that does not say how it takes pictures needs a tercel_preprocess in place of NULL. */
  tercel_image* image;
  tercel_tensors* input;
  check(tercel_image_open(argv[2], &image));
  check(tercel_image_to_input(image, model, 0, NULL, &input));

  tercel_job* job;
  tercel_tensors* outputs;
  check(tercel_model_submit(model, tercel_tensors_at(input, 0), 1, &(tercel_run_options){.timeout = 60}, &job));
  /* The program is free to do something else here. */
  check(tercel_job_result(job, &outputs));

  const tercel_tensor* output = tercel_tensors_at(outputs, 0);
  if (output->dtype != TERCEL_FLOAT32 || output->rank != 2 || output->shape[1] == 0) {
    fprintf(stderr, "output '%s' is no list of scores\n", output->name);
    return 1;
  }
  const float* scores = output->data;
  int best = 0;
  for (int id = 1; id < output->shape[1]; ++id) best = scores[id] > scores[best] ? id : best;
  printf("%.3f %4d\n", scores[best], best);

  tercel_tensors_free(outputs);
  tercel_job_free(job);
  tercel_tensors_free(input);
  tercel_image_free(image);
  tercel_model_free(model);
  return 0;
}
