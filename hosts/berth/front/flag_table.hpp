// The flags of the two commands that are run most. berth reads their plain spellings, and berth-cli all the rest.
#pragma once

#include <span>
#include <variant>

#include "hosts/berth/front/run_flags.hpp"

namespace berth {

struct RunFlag {
  std::string_view names;  ///< "--long", or "-s,--long".
  std::variant<bool RunFlags::*, std::string RunFlags::*, std::optional<std::string> RunFlags::*, Strings RunFlags::*>
      member;
  std::string_view type;
  std::string_view meaning;
};

std::span<const RunFlag> flags_of_run();
std::span<const RunFlag> flags_of_exec();

/// Reads flags up to the first other word. Gives nothing for one that is unknown, repeated, or spelt in a rare way.
std::optional<RunFlags> read_plain_flags(std::span<const RunFlag> table, std::span<char*> words);

}  // namespace berth
