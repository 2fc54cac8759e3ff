// SPDX-License-Identifier: Apache-2.0
#include "hosts/berth/front/commands.hpp"

#include "support/files.hpp"
#include "support/helper_programs.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace berth {

Error become_helper(Strings argv, std::string_view package) {
  const auto folder = helper_folder();
  if (!folder) return folder.error();
  argv[0] = cat(*folder, '/', argv[0]);
  ::execv(argv[0].c_str(), exec_list(argv).data());
  return errno == ENOENT ? invalid(argv[0], " is missing; install ", package) : cannot("run ", argv[0]);
}

Exit print(std::string_view text) {
  BERTH_TRY(write_all(STDOUT_FILENO, text).within("standard output"));
  return 0;
}

void complain(std::string_view message) { (void)write_all(STDERR_FILENO, cat("berth: ", printable(message), '\n')); }

Exit for_each(const Strings& names, const std::function<Exit(const std::string&)>& act) {
  int code = 0;
  for (const std::string& name : names) {
    const Exit acted = act(name);
    if (!acted) complain(acted.error().message);
    code = std::max(code, acted ? *acted : 1);
  }
  return code;
}

}  // namespace berth
