// SPDX-License-Identifier: Apache-2.0
#include "hosts/checker/machine.hpp"

#include <sys/wait.h>

#include <csignal>

#include "support/files.hpp"
#include "support/text.hpp"

namespace berth::checker {
namespace {

std::vector<pid_t> processes_where(const char* file, const auto& fits) {
  std::vector<pid_t> found;
  for (const std::string& name : list_folder("/proc").value_or({})) {
    const auto pid = parse_integer<pid_t>(name);
    if (pid && fits(read_file(cat("/proc/", name, '/', file)).value_or(""))) found.push_back(*pid);
  }
  return found;
}

/// The kernel writes white space and backslashes in octal.
std::string unescape(std::string_view path) {
  std::string plain;
  for (size_t i = 0; i < path.size(); ++i) {
    const auto code = path[i] == '\\' ? parse_integer<uint8_t>(path.substr(i + 1, 3), 8) : std::nullopt;
    plain += code ? static_cast<char>(*code) : path[i];
    if (code) i += 3;
  }
  return plain;
}

}  // namespace

std::vector<pid_t> processes_of(const std::string& instance) {
  const std::string entry = cat("BERTH_CHECK=", instance, '\0');
  return processes_where("environ", [&entry](const std::string& all) { return all.find(entry) != std::string::npos; });
}

std::vector<pid_t> children() {
  return processes_where("stat", [self = cat(::getpid())](const std::string& line) {
    const Strings fields = words(line.substr(line.rfind(')') + 1));
    return fields.size() > 1 && fields[0] != "Z" && fields[1] == self;
  });
}

Strings mounts_in(const std::string& folder) {
  Strings points;
  for (const std::string& line : split(read_file("/proc/self/mounts").value_or(""), '\n')) {
    const Strings fields = words(line);
    if (fields.size() > 1 && (unescape(fields[1]) + '/').starts_with(folder + '/'))
      points.push_back(unescape(fields[1]));
  }
  return points;
}

int64_t bytes_in(const std::string& folder) {
  struct stat status {};
  if (::lstat(folder.c_str(), &status) != 0) return 0;
  int64_t bytes = status.st_blocks * 512;
  for (const std::string& name : S_ISDIR(status.st_mode) ? list_folder(folder).value_or({}) : Strings{})
    bytes += bytes_in(cat(folder, '/', name));
  return bytes;
}

size_t count_of(pid_t process, std::string_view folder) {
  return list_folder(cat("/proc/", process, '/', folder)).value_or({}).size();
}

void end_descendants() {
  for (auto left = children(); !left.empty(); left = children()) {
    for (const pid_t child : left) {
      if (::kill(child, SIGKILL) != 0) return;
      ::waitpid(child, nullptr, 0);
    }
  }
}

}  // namespace berth::checker
