// SPDX-License-Identifier: Apache-2.0

// The backend @NAME@. It runs a workload as a plain process, chrooted into a private copy of its image.
// That confines nothing, so the isolation in manifest.json is "none".
//
// Go's runtime installs signal handlers, so leave this backend in a runner: never give it `hosting: daemon`.
package main

import (
	_ "embed"
	"os"

	"@PACKAGE@/berth"
)

//go:embed manifest.json
var manifest string

// plugin is the state of one opening of the library. Calls overlap, so what changes needs a lock.
type plugin struct{}

func open(*berth.Call) (*plugin, error) {
	return &plugin{}, nil
}

func (*plugin) probe(*berth.Call) (any, error) {
	if os.Geteuid() != 0 {
		return berth.Fields{"ready": false, "reason": "chroot needs root", "remedy": "run berthd as root"}, nil
	}
	// The features are the optional fields of `start` that we honour. The host refuses work that needs others.
	features := []string{"working_dir", "streams", "stdin", "tty", "log_limit"}
	return berth.Fields{"ready": true, "features": features}, nil
}

func (*plugin) start(call *berth.Call) (any, error) {
	var request struct {
		ID    string
		Image struct{ Digest string }
	}
	if err := call.Request(&request); err != nil {
		return nil, err
	}

	// An id runs at most once, so a repeated start succeeds and does nothing.
	var claim struct {
		Fresh  bool
		Folder string
	}
	if err := call.Ask("keeper.claim", berth.Fields{"id": request.ID}, &claim); err != nil {
		return nil, err
	}
	if !claim.Fresh {
		return berth.Fields{"name": request.ID}, nil
	}

	if err := call.Ask("images.copy", berth.Fields{"digest": request.Image.Digest, "folder": claim.Folder}, nil); err != nil {
		return nil, err
	}

	// keeper.spawn takes id, argv, env and our features under the names that `start` gave them.
	var spawn, reply berth.Fields
	if err := call.Request(&spawn); err != nil {
		return nil, err
	}
	spawn["root"] = claim.Folder
	err := call.Ask("keeper.spawn", spawn, &reply)
	return reply, err
}

func init() {
	berth.Register(manifest, open, berth.Operations[*plugin]{
		"probe": (*plugin).probe,
		"start": (*plugin).start,
		// The host's keeper parents the process, writes its log and records its exit, so it can answer the rest.
		"stop":    berth.Forward[*plugin]("keeper.stop"),
		"destroy": berth.Forward[*plugin]("keeper.destroy"),
		"list":    berth.Forward[*plugin]("keeper.list"),
	})
}

// A library needs one, and never runs it.
func main() {}
