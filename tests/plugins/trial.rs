// SPDX-License-Identifier: Apache-2.0
//! An operation for the Rust template, which uses the rest of its binding. The workload's arguments
//! steer it. There is no JSON library here, so it searches the text.

use crate::berth::{Call, Encoded, Json, Result};
use std::io::Write;

pub fn start<Backend>(_backend: &Backend, call: &Call, request: Encoded) -> Result<Encoded> {
    let text = String::from_utf8(request.text)?;
    let between = |start, end| text.split(start).nth(1).unwrap().split(end).next().unwrap();
    let instance = Json::object().with("id", between(r#""id":""#, "\""));
    if text.contains("PANIC") {
        panic!("on purpose, in {}", "start");
    }
    if text.contains("MISUSE") {
        call.ask("network.tap", &instance)?;
    }
    assert!((60..=120).contains(&call.time_left().as_secs()) && call.cancellation().is_some());

    let stdout: usize = between(r#""stdout":{"$fd":"#, "}").parse()?;
    let mut stdout = std::fs::File::from(request.descriptors[stdout].try_clone()?);
    writeln!(stdout, "{}}}}}", between(r#""options":"#, "}}"))?;

    let claim = call.ask("keeper.claim", &instance)?;
    let folder = claim["folder"].as_str().unwrap();
    let copy = Json::object().with("digest", between(r#""digest":""#, "\""));
    call.ask("images.copy", &copy.with("folder", folder))?;
    let text = format!(r#"{{"root":{folder:?},{}"#, &text[1..]).into_bytes();
    call.ask("keeper.spawn", &Encoded { text, ..request })
}
