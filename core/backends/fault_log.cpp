// SPDX-License-Identifier: Apache-2.0
#include "core/backends/fault_log.hpp"

#include <berth/operations.hpp>

#include "core/model/back_off.hpp"

namespace berth::backends {
namespace {

bool is_recent(const FaultLog::Fault& fault) { return Deadline::Clock::now() - fault.last < std::chrono::minutes(5); }

}  // namespace

Error FaultLog::note(const std::string& operation, Error error) {
  // A listing has no good reason to fail, unless something is away.
  if (operation == operations::list.name && !is_backend_fault(error) && !is_outage(error) &&
      error.status != Status::cancelled)
    error = error.within("the backend's list failed").because(backend_fault);
  if (!is_backend_fault(error) || operation == operations::probe.name) return error;
  const Fault* earlier = in(operation);
  if (earlier != nullptr) error = error.because(backend_failing);
  const auto now = Deadline::Clock::now();
  faults_[operation] = Fault{error, earlier != nullptr ? earlier->first : now, now};
  changed();
  return error;
}

void FaultLog::note_success(const std::string& operation) {
  if (faults_.erase(operation) > 0) changed();
}

const FaultLog::Fault* FaultLog::oldest() const {
  const Fault* found = nullptr;
  for (const auto& [operation, fault] : faults_) {
    if (is_recent(fault) && (found == nullptr || fault.first < found->first)) found = &fault;
  }
  return found;
}

const FaultLog::Fault* FaultLog::in(const std::string& operation) const {
  const auto found = faults_.find(operation);
  return found != faults_.end() && is_recent(found->second) ? &found->second : nullptr;
}

}  // namespace berth::backends
