// write-schemas FOLDER: writes the JSON Schema of the manifest and of every operation and service, from their structs.
#include <berth/services.hpp>

#include "support/files.hpp"
#include "support/json.hpp"

namespace berth {
namespace {

Json of_type(const char* type) { return Json::object({{"type", type}}); }

template <class T>
Json schema_of();

template <class T>
Json schema_of_struct() {
  Json schema = of_type("object");
  Json& properties = schema.put("properties", Json::object());
  Strings required;
  const T blank{};
  wire::each_field(blank,
                   [&]<class Member>(wire::Presence presence, const char* name, const Member&, const char* meaning) {
                     Json& property = properties.put(name, schema_of<Member>());
                     if (*meaning != '\0') property.put("description", meaning);
                     if (presence == wire::Presence::required) required.emplace_back(name);
                   });
  if (!required.empty()) schema.put("required", to_json(required));
  return schema;
}

template <class T>
Json schema_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return of_type("boolean");
  } else if constexpr (std::is_integral_v<T>) {
    return of_type("integer");
  } else if constexpr (std::is_same_v<T, std::string>) {
    return of_type("string");
  } else if constexpr (std::is_same_v<T, RawJson>) {
    return of_type("object");
  } else if constexpr (std::is_same_v<T, SharedFd>) {
    return Json::object({{"type", "object"}, {"title", "descriptor"}, {"required", to_json(Strings{"$fd"})}});
  } else if constexpr (std::is_enum_v<T>) {
    const auto values = names(T{});
    return Json::object({{"enum", to_json(Strings(values.begin(), values.end()))}});
  } else if constexpr (wire::is_a<T, std::optional>) {
    return schema_of<typename T::value_type>();
  } else if constexpr (wire::is_a<T, std::vector>) {
    return Json::object({{"type", "array"}, {"items", schema_of<typename T::value_type>()}});
  } else if constexpr (wire::is_a<T, std::map>) {
    return Json::object({{"type", "object"}, {"additionalProperties", schema_of<typename T::mapped_type>()}});
  } else {
    return schema_of_struct<T>();
  }
}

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
