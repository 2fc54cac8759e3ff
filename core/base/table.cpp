// SPDX-License-Identifier: Apache-2.0
#include "core/base/table.hpp"

#include "support/text.hpp"

namespace berth {
namespace {

size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

Column column(std::string heading, std::string key) {
  return {std::move(heading), [key = std::move(key)](const Json& row) {
            const Json& value = row[key];
            return value.type() == BERTH_JSON_STRING || value.is_null() ? value.string() : value.text();
          }};
}

std::string format_table(const Json& rows, const std::vector<Column>& columns) {
  std::vector<std::vector<std::string>> lines(rows.size() + 1);
  std::vector<size_t> widths(columns.size());
  for (size_t line = 0; line < lines.size(); ++line) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::string cell = line == 0 ? columns[i].heading : printable(columns[i].cell(rows.at(line - 1)));
      lines[line].push_back(cell.empty() && i + 1 < columns.size() ? "-" : cell);
      widths[i] = std::max(widths[i], width_of(lines[line].back()));
    }
  }
  std::string table;
  for (const auto& cells : lines) {
    std::string line;
    for (size_t i = 0; i < cells.size(); ++i) line.append(cells[i]).append(widths[i] - width_of(cells[i]) + 2, ' ');
    table += cat(trim(line), '\n');
  }
  return table;
}

std::string format_backends(const Json& backends) {
  const auto reason = [](const Json& row) {
    return cat(row["reason"].string(), row["remedy"].string().empty() ? "" : "; ", row["remedy"].string());
  };
  return format_table(
      backends,
      {column("NAME", "name"),
       {"STATE", [](const Json& row) { return row["failing"].boolean() ? "failing" : row["state"].string(); }},
       column("ISOLATION", "isolation"),
       column("VERSION", "version"),
       column("HOSTING", "hosting"),
       {"REASON", reason}});
}

}  // namespace berth
