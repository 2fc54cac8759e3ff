// SPDX-License-Identifier: Apache-2.0

// An operation for the Go template, which uses the rest of its binding. The workload's arguments steer it.
package main

import (
	"encoding/json"
	"fmt"
	"os"

	"berth-backend-my-own/berth"
)

func (p *plugin) trial(call *berth.Call) (any, error) {
	var request struct {
		ID      string
		Argv    []string
		Options json.RawMessage
		Streams struct{ Stdout berth.Descriptor }
	}
	if err := call.Request(&request); err != nil {
		return nil, err
	}
	switch request.Argv[len(request.Argv)-1] {
	case "PANIC":
		var missing *berth.Error
		return missing.Message, nil
	case "MISUSE":
		return nil, call.Ask("network.tap", berth.Fields{"id": request.ID}, nil)
	case "WAIT":
		_ = call.Host.Ask("log", berth.Fields{"level": "info", "message": "waiting"}, nil)
		<-call.Context().Done()
		return nil, call.Context().Err()
	}

	// A descriptor that the call gains later must not be taken for one of the request's.
	near, far, _ := os.Pipe()
	defer near.Close()
	defer far.Close()
	lent, err := call.Lend(far)
	if err != nil {
		return nil, err
	}
	write(call, lent, request.Options)
	options := make([]byte, len(request.Options))
	if _, err := near.Read(options); err != nil {
		return nil, err
	}
	write(call, request.Streams.Stdout, options)
	return p.start(call)
}

func write(call *berth.Call, to berth.Descriptor, line []byte) {
	file, err := call.Open(to)
	if err != nil {
		panic(err)
	}
	defer file.Close()
	fmt.Fprintf(file, "%s\n", line)
}
