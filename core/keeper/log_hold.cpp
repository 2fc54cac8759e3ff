// SPDX-License-Identifier: Apache-2.0
#include "core/keeper/log_hold.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace berth::keeper {

HeldPlace held_place(const std::string& log_folder) {
  const Fd file = open_file(log_folder + "/reader", O_RDONLY).value_or({});
  if (!file) return {};
  int64_t number = 0;
  const bool whole = ::pread(file.get(), &number, sizeof number, 0) == sizeof number;
  return {whole ? std::optional(number) : std::nullopt, ::flock(file.get(), LOCK_EX | LOCK_NB) != 0};
}

LogHold::LogHold(const std::string& log_folder) {
  if (make_folders(log_folder)) file_ = open_file(log_folder + "/reader", O_WRONLY | O_CREAT).value_or({});
  ::flock(file_.get(), LOCK_SH);
}

void LogHold::reached(int64_t file) {
  if (std::exchange(reached_, file) != file) (void)!::pwrite(file_.get(), &file, sizeof file, 0);
}

}  // namespace berth::keeper
