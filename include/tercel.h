/* Tercel's C interface, for C99 and for other languages. Each call does what its namesake in tercel/model.h does.
 *
 * A function that can fail returns a status, and then leaves its message in tercel_last_error(). Whatever a function
 * makes is yours, and has a `_free` function, which also takes NULL. Objects may be freed in any order, and used from
 * any number of threads. In a struct of options, zero is each field's default, and NULL stands for all of them. */
#ifndef TERCEL_H
#define TERCEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define TERCEL_MAX_RANK 8
#define TERCEL_FREE_AXIS (-1)

typedef enum tercel_status {
  TERCEL_OK,
  TERCEL_NOT_FOUND,        /* A file does not exist. */
  TERCEL_FILE_ERROR,       /* A file cannot be read or written. */
  TERCEL_INVALID_MODEL,    /* The model is damaged, or is no model at all. */
  TERCEL_UNSUPPORTED,      /* The input is valid, but uses something that Tercel does not implement. */
  TERCEL_INVALID_ARGUMENT, /* A buffer, picture or option does not fit. */
  TERCEL_LIMIT,            /* A stated limit, or the memory that the process may use, would be exceeded. */
  TERCEL_TIMEOUT,          /* A run did not end in time. */
  TERCEL_CANCELLED,        /* A job was cancelled, or belongs to the parent of a fork. */
  TERCEL_DEVICE_ERROR,     /* A camera or an accelerator failed, or is gone. */
  TERCEL_INTERNAL_ERROR    /* A fault in Tercel. */
} tercel_status;

/* The message of this thread's last failure. It is valid until the next. */
const char* tercel_last_error(void);

/* The process */

const char* tercel_version(void);
/* NULL, with a message, if the environment variable TERCEL_ISA names no instruction set. */
const char* tercel_isa(void);
int tercel_thread_count(void);
/* 0 threads: the default. No CPUs: those of the process. */
tercel_status tercel_set_thread_pool(int threads, const int* cpus, size_t cpu_count);
/* `handler` may be called from any thread. NULL sends warnings to standard error again. */
tercel_status tercel_set_log_handler(void (*handler)(const char* message, void* context), void* context);

/* Arrays */

typedef enum tercel_dtype {
  TERCEL_FLOAT32,
  TERCEL_FLOAT16,
  TERCEL_FLOAT64,
  TERCEL_INT8,
  TERCEL_UINT8,
  TERCEL_INT16,
  TERCEL_UINT16,
  TERCEL_INT32,
  TERCEL_UINT32,
  TERCEL_INT64,
  TERCEL_UINT64,
  TERCEL_BOOL
} tercel_dtype;

/* Bytes in one element; 0 for a number that is no type. */
size_t tercel_dtype_size(tercel_dtype dtype);

/* An array to read. Inputs are either all named, or in the model's order. */
typedef struct tercel_tensor {
  const char* name;
  const void* data;
  tercel_dtype dtype;
  size_t rank;
  int64_t shape[TERCEL_MAX_RANK];
  const int64_t* strides; /* One for each axis, in bytes. NULL: dense and row-major. */
} tercel_tensor;

/* An array of yours to fill. Without a name, it is for the output at its own position in the list. */
typedef struct tercel_buffer {
  const char* name;
  void* data;
  tercel_dtype dtype;
  size_t rank;
  int64_t shape[TERCEL_MAX_RANK];
  const int64_t* strides;
} tercel_buffer;

/* An input or output of a model. Its pointers are valid as long as the model. */
typedef struct tercel_tensor_info {
  const char* name;
  tercel_dtype dtype;
  size_t rank;
  int64_t shape[TERCEL_MAX_RANK]; /* Lengths, or TERCEL_FREE_AXIS. */
  const char* layout;             /* "NHWC", "NCHW" or "". */
  /* real = (stored - zero_point) * scale. There are none, one, or one for each index along `quantized_axis`. */
  size_t scale_count;
  const float* scales;
  const int32_t* zero_points;
  int quantized_axis;
} tercel_tensor_info;

/* Dense arrays that own their memory, such as the outputs of a run. */
typedef struct tercel_tensors tercel_tensors;

size_t tercel_tensors_count(const tercel_tensors* tensors);
/* These give NULL, with a message, if there is no such tensor. The result is valid as long as `tensors`. */
const tercel_tensor* tercel_tensors_at(const tercel_tensors* tensors, size_t position);
const tercel_tensor* tercel_tensors_find(const tercel_tensors* tensors, const char* name);
void tercel_tensors_free(tercel_tensors* tensors);

/* Models */

typedef struct tercel_model tercel_model;

typedef struct tercel_shape {
  const char* name; /* Of an input. */
  size_t rank;
  int64_t shape[TERCEL_MAX_RANK];
} tercel_shape;

typedef struct tercel_setting {
  const char* name;
  const char* value;
} tercel_setting;

typedef struct tercel_load_options {
  const char* device;
  const char* precision;
  const tercel_shape* shapes;
  size_t shape_count;
  int threads;
  bool dequantize;
  int priority;
  int max_batch;
  double batch_timeout; /* In seconds. */
  int max_queue;
  const tercel_setting* device_options;
  size_t device_option_count;
} tercel_load_options;

tercel_status tercel_load(const char* path, const tercel_load_options* options, tercel_model** model);
tercel_status tercel_load_bytes(const void* bytes, size_t size, const tercel_load_options* options,
                                tercel_model** model);
/* Its jobs go on. */
void tercel_model_free(tercel_model* model);

size_t tercel_model_input_count(const tercel_model* model);
size_t tercel_model_output_count(const tercel_model* model);
tercel_status tercel_model_input(const tercel_model* model, size_t position, tercel_tensor_info* info);
tercel_status tercel_model_output(const tercel_model* model, size_t position, tercel_tensor_info* info);
tercel_status tercel_model_warmup(const tercel_model* model);

typedef struct tercel_run_options {
  const tercel_buffer* out; /* For any of the outputs. A job's must live until it ends. */
  size_t out_count;
  double timeout;    /* In seconds. 0: none. */
  bool share_inputs; /* A job reads its inputs where they are, so they must stay as they are until it ends. */
} tercel_run_options;

/* `outputs` may be NULL, if all that is wanted goes to `out`. */
tercel_status tercel_model_run(const tercel_model* model, const tercel_tensor* inputs, size_t input_count,
                               const tercel_run_options* options, tercel_tensors** outputs);

/* As tercel::Statistics. Latencies are in seconds. */
typedef struct tercel_statistics {
  int64_t completed, failed, timed_out, cancelled, batched;
  int queued, running;
  double rate;
  double latency_mean, latency_p50, latency_p90, latency_p99, latency_max;
} tercel_statistics;

tercel_status tercel_model_stats(const tercel_model* model, tercel_statistics* statistics);

/* Jobs */

typedef struct tercel_job tercel_job;

/* Returns as soon as the model's queue has room. */
tercel_status tercel_model_submit(const tercel_model* model, const tercel_tensor* inputs, size_t input_count,
                                  const tercel_run_options* options, tercel_job** job);
/* Waits for the end, but no longer than `timeout` seconds, unless that is negative. True if the job has ended. */
bool tercel_job_wait(const tercel_job* job, double timeout);
/* Waits for the end, and returns the job's own status. `outputs` may be NULL. */
tercel_status tercel_job_result(const tercel_job* job, tercel_tensors** outputs);
/* On return the job has ended, and its buffers are yours again. True if it ended by being cancelled. */
bool tercel_job_cancel(const tercel_job* job);
/* Calls `callback` once, when the job has ended. The handle that it gets is valid for that call, and is not yours. */
tercel_status tercel_job_add_done_callback(const tercel_job* job,
                                           void (*callback)(const tercel_job* job, void* context), void* context);
/* The job goes on. */
void tercel_job_free(tercel_job* job);

/* Pictures */

typedef struct tercel_image tercel_image;

typedef struct tercel_plane {
  const void* data;     /* The top row. */
  ptrdiff_t row_stride; /* In bytes. */
} tercel_plane;

/* (pixel - mean) / std, where pixels are 0..255. */
typedef struct tercel_preprocess {
  const char* color; /* "rgb" or "bgr". */
  float mean[3];
  float std[3];       /* All zero: 1. */
  const char* resize; /* "stretch", "letterbox" or "crop". */
  float pad;
  int width, height;         /* For an input with free axes. */
  const char* interpolation; /* "antialias", "bilinear" or "area". */
  const char* align;         /* "center" or "top_left". */
} tercel_preprocess;

tercel_status tercel_image_open(const char* path, tercel_image** image);
/* `format` is such as "rgb", "bgra" or "nv12". The pixels are not copied, and must outlive the image. */
tercel_status tercel_image_wrap(const tercel_plane* planes, size_t plane_count, int width, int height,
                                const char* format, tercel_image** image);
void tercel_image_free(tercel_image* image);

/* Makes one tensor, for the model's input at `position`. Here a NULL `preprocess` is the model's own convention, and an
 * error if it has none. */
tercel_status tercel_image_to_input(const tercel_image* image, const tercel_model* model, size_t position,
                                    const tercel_preprocess* preprocess, tercel_tensors** input);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
