// A camera's running stream, with a fixed pool of buffers.
#pragma once

#include "capture/modules/aravis/features.h"

namespace tercel {

struct Transfer {
  // Takes the options that a camera of its kind has, and applies those that are the camera's and not the stream's.
  Transfer(ArvCamera* camera, Options& options);

  int buffers = 16;
  // GigE Vision
  bool packet_socket = true;
  std::optional<int> socket_buffer_size;
  std::optional<bool> packet_resend;
  std::optional<double> packet_timeout;
  std::optional<double> frame_retention;
};

class Acquisition {
 public:
  Acquisition(ArvCamera* camera, const Transfer& transfer);
  Acquisition(const Acquisition&) = delete;
  Acquisition& operator=(const Acquisition&) = delete;
  ~Acquisition();

  Grab grab();
  // About a limit of the system that is too low for this stream. Empty if there is none.
  const std::string& advice() const { return advice_; }

 private:
  class Pool;

  ArvCamera* camera_;
  std::shared_ptr<Pool> pool_;
  std::string advice_;
};

}  // namespace tercel
