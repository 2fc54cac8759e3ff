// The commands. Each returns the program's exit code.
#pragma once

#include "hosts/berth/client.hpp"
#include "hosts/berth/run_flags.hpp"

namespace berth {

using Exit = Result<int>;

Exit list_backends(const Client& client, bool json);
Exit list_images(const Client& client, bool json);
Exit list_jobs(const Client& client, bool json);

Exit import_image(const Client& client, const std::string& path, const std::string& name);
Exit pull_image(const Client& client, const std::string& name, bool quiet);
Exit remove_images(const Client& client, const Strings& names);
Exit prune_images(const Client& client, bool all);
/// Progress goes to standard error.
Result<Json> pull(const Client& client, const std::string& name, bool quiet);

struct LogFlags {
  std::string id;
  bool follow = false;
  std::string tail = "all";
  std::string since;
};

Exit run_job(const Client& client, const RunFlags& flags);
Exit show_logs(const Client& client, const LogFlags& flags);
Exit abort_jobs(const Client& client, const Strings& ids, const std::string& signal);

Exit print(std::string_view text);
/// Goes on after a failure, which it reports, and then returns 1.
Exit for_each(const Strings& names, const std::function<Exit(const std::string&)>& act);
/// One line on standard error.
void complain(std::string_view message);

}  // namespace berth
