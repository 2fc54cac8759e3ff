// From the records of release 0.1.0 to schema 2. Steps read and write JSON, not today's structs, so that they give the
// same result however those change.
#include "core/store/migrations.hpp"

namespace berth {

Migration to_schema_2() { return {}; }

}  // namespace berth
