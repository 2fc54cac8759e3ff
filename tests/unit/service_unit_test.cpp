// SPDX-License-Identifier: Apache-2.0
#include "internal/refuges.hpp"

#include <random>

#include "core/model/syntax/log_tag.hpp"
#include "core/policy/services/dependencies.hpp"
#include "tests/unit/testing.hpp"

namespace berth {
namespace {

TEST(Refuges, AreOnlyInTheHierarchiesWhereTheDaemonIsInAService) {
  EXPECT_EQ(refuges_for("0::/system.slice/berthd.service\n", true, {}), Strings{"/sys/fs/cgroup/berth-keepers"});
  EXPECT_EQ(refuges_for("3:cpu,cpuacct:/a.service\n2:cpuset:/\n1:name=systemd:/a.service\n0::/a.service\n", false, {}),
            (Strings{"/sys/fs/cgroup/cpu,cpuacct/berth-keepers", "/sys/fs/cgroup/systemd/berth-keepers",
                     "/sys/fs/cgroup/unified/berth-keepers"}));
  EXPECT_EQ(refuges_for("0::/user.slice/user@1000.service/app.slice/terminal.scope\n", true, {}), Strings{});
}

TEST(Refuges, AreInsideTheDelegatedCgroupIfThereIsOne) {
  EXPECT_EQ(refuges_for("0::/system.slice/berthd.service\n", true, "/a.slice/b.service"),
            Strings{"/sys/fs/cgroup/a.slice/b.service/berth-keepers"});
}

TEST(Shutdown, AServiceOutlastsAllThatNeedItAndACycleHoldsNothingUp) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const bool has_cycles = seed % 2 == 0;
    policy::ServiceMap services;
    for (int number = 0; number < 8; ++number) {
      policy::Service& service = services[cat("p/", number)] = {{.project = "p", .name = cat(number)}};
      service.replicas.emplace_back();
      for (int other = 0; other < (has_cycles ? 8 : number); ++other) {
        if (random() % 4 == 0) service.record.policy.depends_on[cat(other)] = {};
      }
    }
    for (size_t left = services.size(); left > 0; --left) {
      const auto needed = policy::still_needed(services);
      const auto next = std::ranges::find_if(
          services, [&needed](const auto& it) { return it.second.replicas[0].live() && !needed.contains(it.first); });
      ASSERT_NE(next, services.end()) << seed;
      next->second.replicas[0].exit.emplace();
      for (const auto& [key, other] : services) {
        const bool needs_it =
            other.replicas[0].live() && other.record.policy.depends_on.contains(next->second.record.name);
        ASSERT_TRUE(has_cycles || !needs_it) << seed;
      }
    }
  }
}

TEST(LogTag, IsFilledInAsOnDockerAndWhatIsFilledInStaysText) {
  const LogTagValues values{"1f", "{{.ID}}", "app:1"};
  EXPECT_EQ(ok(expand_log_tag("", values)), "1f");
  EXPECT_EQ(ok(expand_log_tag("a/{{ .Name }}/{{.ImageName}}}", values)), "a/{{.ID}}/app:1}");
  for (const char* tag : {"{{.Nam}}", "{{.Name", "{{", "{{}}", "a\nb"})
    EXPECT_FALSE(expand_log_tag(tag, values)) << tag;
}

}  // namespace
}  // namespace berth
