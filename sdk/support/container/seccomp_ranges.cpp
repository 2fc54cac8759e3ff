#include "support/container/seccomp_ranges.hpp"

#include <linux/seccomp.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace berth::container {
namespace {

constexpr uint32_t call_numbers = 8192;
constexpr uint32_t number_field = offsetof(seccomp_data, nr);
constexpr uint32_t architecture_field = offsetof(seccomp_data, arch);
constexpr uint16_t load = BPF_LD | BPF_W | BPF_ABS;
constexpr uint16_t give = BPF_RET | BPF_K;
constexpr uint16_t jump = BPF_JMP | BPF_JA;
constexpr uint16_t if_equal = BPF_JMP | BPF_JEQ | BPF_K;
constexpr uint16_t if_above = BPF_JMP | BPF_JGT | BPF_K;
constexpr uint16_t if_at_least = BPF_JMP | BPF_JGE | BPF_K;

/// From this call number up to the next range's, the old program goes on at `rest`.
struct Range {
  uint32_t first;
  size_t rest;
};

/// The first instruction that a call reaches which gives a verdict or loads an argument.
std::optional<size_t> rest_for(const SeccompProgram& program, uint32_t architecture, uint32_t number) {
  uint32_t value = 0;
  for (size_t at = 0; at < program.size(); ++at) {
    const sock_filter& step = program[at];
    if (step.code == give || (step.code == load && step.k > architecture_field)) return at;
    if (step.code == load) {
      value = step.k == number_field ? number : architecture;
    } else if (step.code == jump) {
      at += step.k;
    } else if (step.code == if_equal || step.code == if_above || step.code == if_at_least) {
      const bool holds = value == step.k ? step.code != if_above : value > step.k && step.code != if_equal;
      at += holds ? step.jt : step.jf;
    } else {
      break;
    }
  }
  return std::nullopt;
}

/// Writes the new program from its end, so that every jump's target is already there. A place counts from the end.
class Merger {
 public:
  explicit Merger(SeccompProgram old) : old_(std::move(old)) {}

  std::optional<SeccompProgram> run(std::span<const uint32_t> architectures, uint32_t otherwise) {
    // It joins the old program, so that the last range has somewhere to go.
    old_.push_back({give, 0, 0, otherwise});
    std::map<uint32_t, std::vector<Range>> ranges;
    for (const uint32_t architecture : architectures) ranges[architecture] = ranges_of(architecture);
    if (!sound_) return std::nullopt;
    keep_rests(ranges);
    size_t next = put({give, 0, 0, otherwise});
    for (const auto& [architecture, own] : ranges) {
      std::map<size_t, size_t> exits;
      for (const Range& range : own) {
        if (!exits.contains(range.rest)) exits[range.rest] = put_exit(range.rest);
      }
      put_jump(put_search(own, exits));
      const size_t search = put({load, 0, 0, number_field});
      next = put_test(if_equal, architecture, search, put_jump(next));
    }
    put({load, 0, 0, architecture_field});
    return sound_ ? std::optional(SeccompProgram(written_.rbegin(), written_.rend())) : std::nullopt;
  }

 private:
  std::vector<Range> ranges_of(uint32_t architecture) {
    std::vector<Range> ranges;
    for (uint32_t number = 0; number <= call_numbers; ++number) {
      auto rest = number == call_numbers ? old_.size() - 1 : rest_for(old_, architecture, number);
      sound_ = sound_ && rest;
      if (!rest) break;
      if (old_[*rest].code == give) rest = verdicts_.try_emplace(old_[*rest].k, *rest).first->second;
      if (ranges.empty() || ranges.back().rest != *rest) ranges.push_back({number, *rest});
    }
    return ranges;
  }

  /// Copies the tests of arguments, and all that they lead to.
  void keep_rests(const std::map<uint32_t, std::vector<Range>>& ranges) {
    std::set<size_t> kept;
    for (const auto& [architecture, own] : ranges) {
      for (const Range& range : own) kept.insert(range.rest);
    }
    // Jumps only go forward, so this loop also visits what it adds.
    for (const size_t at : kept) {
      const sock_filter& step = old_.at(at);
      if (step.code == jump) kept.insert(at + 1 + step.k);
      if (step.code != jump && step.code != give) kept.insert({at + 1 + step.jt, at + 1 + step.jf});
    }
    for (auto at = kept.rbegin(); at != kept.rend(); ++at) {
      const sock_filter& step = old_[*at];
      const auto target = [&](size_t skipped) { return places_.at(*at + 1 + skipped); };
      if (BPF_CLASS(step.code) != BPF_JMP) {
        places_[*at] = put(step);
      } else {
        places_[*at] = step.code == jump ? put_jump(target(step.k))
                                         : put_test(step.code, step.k, target(step.jt), target(step.jf));
      }
    }
  }

  /// A test can skip only 255 instructions, so each search has its own ways out close by.
  size_t put_exit(size_t rest) { return old_[rest].code == give ? put(old_[rest]) : put_jump(places_.at(rest)); }

  size_t put_search(std::span<const Range> ranges, const std::map<size_t, size_t>& exits) {
    if (ranges.size() == 1) return exits.at(ranges.front().rest);
    const size_t half = ranges.size() / 2;
    const size_t upper = put_search(ranges.subspan(half), exits);
    return put_test(if_at_least, ranges[half].first, upper, put_search(ranges.first(half), exits));
  }

  size_t put_test(uint16_t code, uint32_t value, size_t when_true, size_t when_false) {
    const size_t here = written_.size();
    sound_ = sound_ && here - std::min(when_true, when_false) <= UINT8_MAX;
    return put({code, static_cast<uint8_t>(here - when_true), static_cast<uint8_t>(here - when_false), value});
  }

  size_t put_jump(size_t target) { return put({jump, 0, 0, static_cast<uint32_t>(written_.size() - target)}); }

  size_t put(const sock_filter& step) {
    written_.push_back(step);
    return written_.size();
  }

  SeccompProgram old_;
  SeccompProgram written_;
  std::map<uint32_t, size_t> verdicts_;  ///< One place in the old program for each.
  std::map<size_t, size_t> places_;      ///< Of what is kept from the old program.
  bool sound_ = true;
};

}  // namespace

SeccompProgram merge_call_ranges(const SeccompProgram& program, std::span<const uint32_t> architectures,
                                 uint32_t otherwise) {
  const auto merged = Merger(program).run(architectures, otherwise);
  return merged && merged->size() < program.size() ? *merged : program;
}

}  // namespace berth::container
