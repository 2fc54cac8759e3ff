// SPDX-License-Identifier: Apache-2.0
// The commands that need no library but libc. Each returns the program's exit code.
#pragma once

#include "core/model/protocol/requests.hpp"
#include "hosts/berth/front/client.hpp"
#include "hosts/berth/front/run_flags.hpp"

namespace berth {

using Exit = Result<int>;

/// Progress goes to standard error.
Result<Json> pull(const Client& client, const std::string& name, const std::string& platform, bool quiet,
                  const std::optional<ImageUse>& use = {});
Result<Json> push(const Client& client, const std::string& name, bool quiet);

struct LogFlags {
  std::string id;
  bool follow = false;
  std::string tail = "all";
  std::string since;
  std::string replica;
};

Exit run_job(const Client& client, const RunFlags& flags);
/// A service is looked for through `services`. A job has an id, which needs no project.
Exit show_logs(const Client& client, const Result<Client>& services, const LogFlags& flags);
Exit abort_jobs(const Client& client, const Strings& ids, const std::string& signal);

/// The flags are those that `run` shares with it, with the service in the image's place.
Exit exec_in_service(const Client& client, const RunFlags& flags);
Exit attach_to_service(const Client& client, const std::string& name, const RunFlags& flags,
                       const std::string& replica);

inline std::string service_path(const std::string& name, std::string_view rest) {
  return cat("/api/compute/", percent_encode(name), rest);
}
inline Query replica_query(const std::string& replica) {
  return replica.empty() ? Query{} : Query{{"replica", replica}};
}

/// Replaces this program with one from the helpers' folder, which that package holds.
Error become_helper(Strings argv, std::string_view package);

Exit print(std::string_view text);
/// Goes on after a failure, which it reports, and then returns 1.
Exit for_each(const Strings& names, const std::function<Exit(const std::string&)>& act);
/// One line on standard error.
void complain(std::string_view message);

}  // namespace berth
