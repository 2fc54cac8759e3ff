// SPDX-License-Identifier: Apache-2.0
#include "core/network/relay_link.hpp"

#include "core/base/lasting_helper.hpp"
#include "core/network/helper_start.hpp"
#include "internal/file_identity.hpp"
#include "support/sockets.hpp"

namespace berth::network {
namespace {

/// Enough for it to bind every port that there is.
constexpr std::chrono::seconds time_to_answer{20};

}  // namespace

Result<relay::Report> RelayLink::connect() {
  Fd connection = BERTH_TRY(connect_unix(folder_ + "/socket"));
  auto greeting = receive_as<relay::Report>(connection.get(), Deadline::in(time_to_answer));
  if (greeting) connection_ = std::move(connection);
  return greeting;
}

Result<> RelayLink::start() {
  const auto greeting = connect();
  const bool in_place = greeting && greeting->network_namespace == lasting_helper::network_namespace();
  if (in_place && greeting->program == identity_of_file(program_)) return {};
  // The new one takes the sockets of the old, so no port is ever free. The old one stays for its connections.
  const Fd old = std::move(connection_);
  if (old && !in_place) (void)send_as(old.get(), relay::Order{.quit = true}, Deadline::in(time_to_answer));
  BERTH_TRY(start_helper(loop_, {program_}, folder_, in_place ? std::vector{old.get()} : std::vector<int>()));
  BERTH_TRY(connect());
  return {};
}

Result<> RelayLink::hold(const relay::Holdings& holdings) {
  // It never speaks unasked, so that is its end.
  if (connection_ && Deadline::in({}).wait(connection_.get())) {
    connection_.reset();
    held_.reset();
  }
  if (held_ == holdings && failures_.empty()) return {};
  held_.reset();
  failures_.clear();
  if (!connection_ && holdings.empty() && !connect()) {
    held_ = holdings;
    return {};
  }
  if (!connection_) BERTH_TRY(start().within("cannot start the relay"));
  Fd connection = std::move(connection_);
  const Deadline deadline = Deadline::in(time_to_answer);
  BERTH_TRY(send_as(connection.get(), relay::Order{holdings, holdings.empty()}, deadline).within("the relay"));
  failures_ = BERTH_TRY(receive_as<relay::Report>(connection.get(), deadline).within("the relay")).failures;
  held_ = holdings;
  if (!holdings.empty()) connection_ = std::move(connection);
  return {};
}

}  // namespace berth::network
