// SPDX-License-Identifier: Apache-2.0
#include "core/node/host_firewall_watch.hpp"

#include "core/base/log.hpp"
#include "support/text.hpp"

namespace berth::node {

void HostFirewallWatch::start() {
  worker_.emplace(1);
  Strings problems;
  const auto found = network::make_way_in_host_firewall(problems);
  take(found, std::move(problems));
}

void HostFirewallWatch::look_again() {
  outdated_ = looking_;
  if (!worker_ || std::exchange(looking_, true)) return;
  worker_->submit([this] {
    Strings problems;
    const auto found = network::make_way_in_host_firewall(problems);
    loop_.post([this, found, problems] {
      looking_ = false;
      if (take(found, problems)) changed_();
      if (outdated_) look_again();
    });
  });
}

bool HostFirewallWatch::take(const Result<network::HostFirewall>& found, Strings problems) {
  constexpr std::chrono::seconds time_to_retry{3};
  if (!found) problems.push_back(found.error().message);
  for (const std::string& problem : problems)
    if (!contains(problems_, problem)) log::warning("the machine's firewall may block containers: ", problem);
  problems_ = std::move(problems);
  if (!problems_.empty()) retry_ = loop_.after(time_to_retry, [this] { look_again(); });
  // One that cannot be read may well filter, and one that has filtered may only be in the middle of a reload.
  const network::HostFirewall now{!found || found->filters_input || firewall_.filters_input,
                                  found ? found->policies : firewall_.policies};
  return std::exchange(firewall_, now) != now;
}

}  // namespace berth::node
