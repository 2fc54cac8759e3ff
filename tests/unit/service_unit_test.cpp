// SPDX-License-Identifier: Apache-2.0
#include "internal/refuges.hpp"

#include "tests/unit/testing.hpp"

namespace berth {
namespace {

TEST(Refuges, AreOnlyInTheHierarchiesWhereTheDaemonIsInAService) {
  EXPECT_EQ(refuges_for("0::/system.slice/berthd.service\n", true), Strings{"/sys/fs/cgroup/berth-keepers"});
  EXPECT_EQ(refuges_for("3:cpu,cpuacct:/a.service\n2:cpuset:/\n1:name=systemd:/a.service\n0::/a.service\n", false),
            (Strings{"/sys/fs/cgroup/cpu,cpuacct/berth-keepers", "/sys/fs/cgroup/systemd/berth-keepers",
                     "/sys/fs/cgroup/unified/berth-keepers"}));
  EXPECT_EQ(refuges_for("0::/user.slice/user@1000.service/app.slice/terminal.scope\n", true), Strings{});
}

}  // namespace
}  // namespace berth
