// SPDX-License-Identifier: Apache-2.0
#pragma once

#include "core/model/node_info.hpp"
#include "core/runtime/containers.hpp"

namespace berth::runtime {

/// Instances and roots that a backend has and the store does not know, as when the store is an older copy or is empty.
/// They are reported and kept from harm, and go only on request. Use it on the loop's thread.
class Strays {
 public:
  using Done = std::function<void(Result<>)>;

  Strays(EventLoop& loop, backends::Registry& registry, network::Network& network, images::Images& images,
         Instances& instances, Containers& containers, std::function<void()> changed)
      : loop_(loop),
        registry_(registry),
        network_(network),
        images_(images),
        instances_(instances),
        containers_(containers),
        changed_(std::move(changed)) {}

  /// Asks a loaded backend what it has, and destroys the strays that neither run nor have an outcome to tell. It fails
  /// unless the listing was complete.
  void survey(const std::string& backend, const Done& done);
  /// Refuses to start a replica that may share data or an address with a stray that runs.
  void clear_start(const InstanceRecord& record, const StartRequest& request, const Done& done);
  /// Stops and removes them all, and says how many they were. Volumes stay.
  void remove_all(const std::function<void(Result<size_t>)>& done);

  /// None if there is none.
  [[nodiscard]] std::optional<StrayList> list() const;
  [[nodiscard]] bool any_runs_on(const std::string& backend) const {
    return found_.contains(backend) && !found_.at(backend).running.empty();
  }
  /// Until every backend has been asked, an image that looks unused may not be.
  [[nodiscard]] bool has_asked_all() const;

 private:
  struct Found {
    bool listed = false;
    Strings running;
    Strings ended;
    Strings roots;
    EventLoop::Ticket next_survey;
  };

  backends::Dispatcher& dispatcher_of(const std::string& backend) { return *registry_.find(backend)->dispatcher; }
  void sort_out(const std::string& backend, const Strings& unknown, const ListReply& listing, const Done& done);
  void note(const std::string& backend, Strings running, Strings ended, Strings roots);
  void lease_every_image();
  void remove_from(Strings backends, size_t removed, const std::function<void(Result<size_t>)>& done);
  void await_ends(const std::string& backend, const Deadline& deadline, const Done& done);
  template <class Request>
  void call_for_each(const std::string& backend, const Operation<Request, Nothing>& operation, Strings ids,
                     const Done& done);

  EventLoop& loop_;
  backends::Registry& registry_;
  network::Network& network_;
  images::Images& images_;
  Instances& instances_;
  Containers& containers_;
  std::function<void()> changed_;
  std::map<std::string, Found> found_;                ///< By backend, once it has been asked.
  std::map<std::string, std::vector<Done>> waiting_;  ///< For a backend's first listing.
  std::vector<images::ImageLease> leases_;
  bool removing_ = false;
  EventLoop::Ticket pause_;
};

}  // namespace berth::runtime
