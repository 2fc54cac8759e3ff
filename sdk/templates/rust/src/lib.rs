// SPDX-License-Identifier: Apache-2.0
//! The backend @NAME@. It runs a workload as a plain process, chrooted into a private copy of its
//! image. That confines nothing, so the isolation in manifest.json is "none".

#[macro_use]
mod berth;

use berth::{Backend, Call, Json, Result};
use std::os::unix::fs::MetadataExt;

/// The state of one opening of the library. Calls overlap, so what changes needs a lock.
struct Plugin;

impl Backend for Plugin {
    fn open(_call: &Call, _request: Json) -> Result<Self> {
        Ok(Plugin)
    }
}

impl Plugin {
    fn probe(&self, _call: &Call, _request: Json) -> Result<Json> {
        if std::fs::metadata("/proc/self")?.uid() != 0 {
            return Ok(Json::object()
                .with("ready", false)
                .with("reason", "chroot needs root")
                .with("remedy", "run berthd as root"));
        }
        // The features are the optional fields of `start` that we honour. The host refuses work
        // that needs others.
        let features = vec!["working_dir", "streams", "stdin", "tty", "log_limit"];
        Ok(Json::object()
            .with("ready", true)
            .with("features", features))
    }

    fn start(&self, call: &Call, request: Json) -> Result<Json> {
        // An id runs at most once, so a repeated start succeeds and does nothing.
        let claim = call.ask("keeper.claim", &Json::object().with("id", &request["id"]))?;
        if claim["fresh"].as_bool() != Some(true) {
            return Ok(Json::object().with("name", &request["id"]));
        }

        let copy = Json::object()
            .with("digest", &request["image"]["digest"])
            .with("folder", &claim["folder"]);
        call.ask("images.copy", &copy)?;

        // keeper.spawn takes id, argv, env and our features under the names that `start` gave them.
        call.ask("keeper.spawn", &request.with("root", &claim["folder"]))
    }

    // The host's keeper parents the process, writes its log and records its exit, so it can answer
    // the rest.
    fn stop(&self, call: &Call, request: Json) -> Result<Json> {
        call.ask("keeper.stop", &request)
    }

    fn destroy(&self, call: &Call, request: Json) -> Result<Json> {
        call.ask("keeper.destroy", &request)
    }

    fn list(&self, call: &Call, request: Json) -> Result<Json> {
        call.ask("keeper.list", &request)
    }
}

export_backend!(Plugin, include_str!("../manifest.json"), {
    "probe" => Plugin::probe,
    "start" => Plugin::start,
    "stop" => Plugin::stop,
    "destroy" => Plugin::destroy,
    "list" => Plugin::list,
});
