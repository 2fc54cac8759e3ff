// SPDX-License-Identifier: Apache-2.0
// write-schemas FOLDER: writes the JSON Schema of the manifest and of every operation and service, from their structs.
#include <berth/services.hpp>

#include "support/files.hpp"
#include "tools/schema_of.hpp"

namespace berth {
namespace {

Result<> write(const std::string& folder, const char* name, const char* description, const Json& schema) {
  Json file = Json::object(
      {{"$schema", "http://json-schema.org/draft-04/schema#"}, {"title", name}, {"description", description}});
  for (const Json& member : schema) file.put(member.key(), member);
  BERTH_TRY(make_folders(folder, 0755));
  return write_file(cat(folder, '/', name, ".json"), file.indented(), 0644);
}

template <class Request, class Reply>
Result<> write_call(const std::string& folder, const Operation<Request, Reply>& call) {
  const Json parts = Json::object({{"request", schema_of<Request>()}, {"reply", schema_of<Reply>()}});
  return write(folder, call.name, call.contract, Json::object({{"type", "object"}, {"properties", parts}}));
}

Result<> write_calls(const std::string& folder, const auto& calls) {
  Result<> outcome;
  std::apply([&](const auto&... call) { (void)((outcome = write_call(folder, call)) && ...); }, calls);
  return outcome;
}

Result<> write_all_schemas(const std::string& folder) {
  BERTH_TRY(write(folder, "manifest", "What a backend says of itself before it is opened.", schema_of<Manifest>()));
  BERTH_TRY(write_calls(folder + "/operations", operations::all));
  return write_calls(folder + "/services", services::all);
}

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  const auto written = argc == 2 ? berth::write_all_schemas(argv[1]) : berth::invalid("usage: write-schemas FOLDER");
  if (!written) (void)berth::write_all(STDERR_FILENO, written.error().message + '\n');
  return written ? 0 : 1;
}
