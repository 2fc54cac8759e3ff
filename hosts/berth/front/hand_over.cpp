#include "hosts/berth/front/commands.hpp"
#include "support/helper_programs.hpp"
#include "support/process.hpp"

namespace berth {

Error become_helper(Strings argv, std::string_view package) {
  const auto folder = helper_folder();
  if (!folder) return folder.error();
  argv[0] = cat(*folder, '/', argv[0]);
  ::execv(argv[0].c_str(), exec_list(argv).data());
  return errno == ENOENT ? invalid(argv[0], " is missing; install ", package) : cannot("run ", argv[0]);
}

}  // namespace berth
