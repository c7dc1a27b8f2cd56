// Running jobs, on the thread that has taken them.
#pragma once

#include <vector>

#include "runtime/scheduler.h"

namespace tercel::runtime {

// Runs one job, or several of one model as a batch, and ends each.
void run_jobs(std::vector<JobPointer> jobs, Scheduler& scheduler);

// Warns of what the callback throws.
void call_back(const Callback& callback, const Job& job);

// The failure of a cancelled job.
Error cancellation();

// `start` and so many seconds, which `what` names if they are refused.
Clock::time_point time_after(Clock::time_point start, Seconds seconds, std::string_view what);

}  // namespace tercel::runtime
