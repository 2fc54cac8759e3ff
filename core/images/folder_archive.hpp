// The archives service: whole folders, such as volumes, to and from plain tars.
#pragma once

#include <berth/services.hpp>

namespace berth {

/// A workload may be changing the folder meanwhile, and still cannot lead this outside it. Sockets are left out.
Result<> pack_folder(const ArchiveRequest& request, const Deadline& deadline);
Result<> unpack_folder(const ArchiveRequest& request);

}  // namespace berth
