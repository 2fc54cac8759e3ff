// SPDX-License-Identifier: Apache-2.0
// What a Docker engine sends: streams, logs, and its accounts of itself and of a container.
#include "core/model/protocol/frames.hpp"
#include "plugins/docker/containers/container_state.hpp"
#include "plugins/docker/engine/frames.hpp"
#include "plugins/docker/engine/probe.hpp"
#include "support/text.hpp"
#include "tests/fuzz/targets.hpp"

namespace berth::fuzz {
namespace {

class Trickle : public Reader {
 public:
  Trickle(std::string_view data, size_t most) : left_(data), most_(most) {}
  Result<size_t> read(std::span<char> buffer) override {
    const size_t count = left_.copy(buffer.data(), std::min(buffer.size(), most_));
    left_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view left_;
  size_t most_;
};

/// Each stream's bytes, and whether they ended well.
std::array<std::string, 3> read_output(std::string_view input, size_t choice, size_t most) {
  std::array<std::string, 3> streams;
  Trickle source(input, most);
  const auto take = [&streams](uint32_t stream, std::string_view data) {
    streams.at(stream) += data;
    return Result<>();
  };
  const auto take_entry = [&take](uint32_t stream, int64_t /*time_ns*/, std::string_view data) {
    return take(stream, data);
  };
  const auto read = choice == 0 ? docker::read_frames(source, false, take)
                                : docker::read_log(source, {choice > 2, choice % 2 == 0}, take_entry);
  streams[0] = read ? "" : "failed";
  return streams;
}

void run_docker(std::string_view input) {
  const size_t choice = take_choice(input, 6);
  if (choice == 5) {
    const auto [answer, reports] = cut(input, '\n');
    const Json json = Json::parse(answer).value_or({});
    read_stably<ListedInstance>(
        to_json(docker::describe("a", json, docker::StartReports::parse(reports.value_or(""), "b"))));
    (void)docker::judge_engine(json, input.size() % 2 == 0);
    return;
  }
  // A tilde stands for most of an entry of the greatest length, which no fuzzer would find.
  std::string stream(input);
  if (const size_t at = stream.find('~'); at != std::string::npos) stream.replace(at, 1, 16'380, 'x');
  const auto whole = read_output(stream, choice, SIZE_MAX);
  require(whole[1].size() + whole[2].size() <= stream.size(), "no output is made up");
  if (choice != 4)
    require(read_output(stream, choice, 7 + stream.size() / 16) == whole, "it does not matter how a stream is cut");
}

Strings docker_seeds() {
  const std::string stamp = "2026-01-02T03:04:05.678000000Z ";
  const std::string frames = encode_frame(Channel::output, stamp + "a\n") + encode_frame(Channel::errors, stamp + "b");
  return {
      with_choice(0, frames + encode_frame(Channel::event, "no")),
      with_choice(1, frames),
      with_choice(2, frames),
      with_choice(3, cat(stamp, "a\n", stamp, "~abcd", stamp, "b\n")),
      with_choice(4, cat(stamp, "~abcd", stamp, "b", stamp, "c\n")),
      with_choice(
          5,
          R"({"State":{"Status":"exited","ExitCode":137,"OOMKilled":true,"Error":"","StartedAt":"2026-01-02T03:04:05Z",)"
          R"("FinishedAt":"2026-01-02T03:04:05+01:00"},"NetworkSettings":{"Networks":{"a":{"IPAddress":"10.0.0.2"}},)"
          R"("Ports":{"80/tcp":[{"HostIp":"0.0.0.0","HostPort":"8080"}]}}})"
          "\nexecuting\nfailed 127 no\n"),
      with_choice(5, R"({"OSType":"linux","Architecture":"x86_64","MemoryLimit":true,"ServerVersion":"20.10.1"})")};
}

}  // namespace

const Target docker_engine{"docker", run_docker, docker_seeds};

}  // namespace berth::fuzz
