#include "core/config/compose_shapes.hpp"
#include "support/text.hpp"

namespace berth::compose {
namespace {

using Kind = Yaml::Kind;
using Range = std::pair<int, int>;

std::optional<Range> parse_range(std::string_view written) {
  const auto [first_text, last_text] = cut(written, '-');
  const auto first = parse_integer<uint16_t>(first_text);
  const auto last = last_text ? parse_integer<uint16_t>(*last_text) : first;
  if (!first || !last || *last < *first) return std::nullopt;
  return Range{*first, *last};
}

/// Takes what follows the last colon off `text`.
std::string_view take_last(std::string_view& text) {
  const size_t colon = text.rfind(':');
  const std::string_view last = text.substr(colon + 1);
  text = text.substr(0, colon == std::string_view::npos ? 0 : colon);
  return last;
}

Result<> expand_port(const Yaml& item, Yaml& list) {
  auto [rest, suffix] = cut(item.text, '/');
  const std::string protocol = lower(suffix.value_or(""));
  if (!contains(Strings{"", "tcp", "udp", "sctp"}, protocol)) return item.error(quote(protocol), " is not tcp or udp");
  const auto targets = parse_range(take_last(rest));
  const std::string_view published_text = take_last(rest);
  const auto published = published_text.empty() ? Range{} : parse_range(published_text);
  if (!targets || !published) return item.error(quote(item.text), " is not a port like 8080:80 or 127.0.0.1:53:53/udp");
  const int span = targets->second - targets->first;
  if (span > 0 && !published_text.empty() && span != published->second - published->first) {
    return item.error(quote(item.text), " has ranges of different lengths");
  }
  if (rest.starts_with('[') && rest.ends_with(']')) rest = rest.substr(1, rest.size() - 2);
  for (int offset = 0; offset <= span; ++offset) {
    Yaml& port = list.children.emplace_back(Yaml{Kind::map, item.place});
    put_text(port, "target", cat(targets->first + offset));
    const bool choice = span == 0 && published->second > published->first;
    if (!published_text.empty())
      put_text(port, "published", cat(published->first + offset, choice ? cat('-', published->second) : ""));
    if (!rest.empty()) put_text(port, "host_ip", std::string(rest));
    if (!protocol.empty()) put_text(port, "protocol", protocol);
  }
  return {};
}

void apply_volume_option(Yaml& node, const std::string& option, const Context& context) {
  if (option == "ro") {
    put_flag(node, "read_only");
  } else if (option == "rw") {
    take(node, "read_only");
  } else if (option == "nocopy") {
    put_flag(submap(node, "volume"), "nocopy");
  } else if (option == "z" || option == "Z") {
    put_text(submap(node, "bind"), "selinux", option);
  } else if (contains(words("shared rshared slave rslave private rprivate"), option)) {
    put_text(submap(node, "bind"), "propagation", option);
  } else if (!contains(words("cached delegated consistent"), option)) {
    context.warnings.push_back(
        node.error(quote(option), " is not an option for a volume, such as ro; as in Docker Compose, it has no effect")
            .message);
  }
}

}  // namespace

Result<> expand_ports(Yaml& list, const Context& /*context*/) {
  if (list.kind != Kind::list) return list.error("expected a list, like [\"8080:80\"]");
  for (Yaml& item : std::exchange(list.children, {})) {
    if (item.kind == Kind::scalar && item.tag != "!reset") {
      BERTH_TRY(expand_port(item, list));
    } else {
      list.children.push_back(std::move(item));
    }
  }
  return {};
}

Result<> expand_volume(Yaml& node, const Context& context) {
  const std::string written = open_up(node, Kind::map);
  const Strings parts = split(written, ':');
  if (parts.empty() || parts.size() > 3 || contains(parts, "")) {
    return node.error(quote(written), " is not a volume like data:/var/lib/data or ./site:/site:ro");
  }
  const bool is_bind = parts.size() > 1 && contains(std::string_view("./~"), parts[0][0]);
  put_text(node, "type", is_bind ? "bind" : "volume");
  if (parts.size() > 1) put_text(node, "source", parts[0]);
  put_text(node, "target", parts[parts.size() > 1 ? 1 : 0]);
  submap(node, is_bind ? "bind" : "volume");
  for (const std::string& option : split(parts.size() > 2 ? parts[2] : "", ','))
    apply_volume_option(node, option, context);
  return {};
}

}  // namespace berth::compose
