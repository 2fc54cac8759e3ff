// SPDX-License-Identifier: Apache-2.0

// Package berth is berth's backend ABI, for Go. Call Register from an init function.
//
// Requests and replies pass through encoding/json. An error or a panic in an operation fails that call. A panic on
// another goroutine ends the process, as in any Go program.
package berth

/*
#cgo pkg-config: berth-backend
#cgo CFLAGS: -DBERTH_OLDEST_HOST_MINOR=1
#include "glue.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"runtime/cgo"
	"runtime/debug"
)

// Status is the kind of a failure.
type Status int32

const (
	Failed      Status = C.BERTH_FAILED
	Invalid     Status = C.BERTH_INVALID
	NotFound    Status = C.BERTH_NOT_FOUND
	Conflict    Status = C.BERTH_CONFLICT
	Unsupported Status = C.BERTH_UNSUPPORTED
	Unavailable Status = C.BERTH_UNAVAILABLE
	TimedOut    Status = C.BERTH_TIMED_OUT
	Cancelled   Status = C.BERTH_CANCELLED
)

// Error is a failure with a status. Any other error counts as Failed, unless it is a context's.
type Error struct {
	Status  Status
	Message string
}

func (e *Error) Error() string { return e.Message }

func statusOf(err error) Status {
	var known *Error
	switch {
	case errors.As(err, &known) && known.Status != 0:
		return known.Status
	case errors.Is(err, context.DeadlineExceeded):
		return TimedOut
	case errors.Is(err, context.Canceled):
		return Cancelled
	}
	return Failed
}

// Operations are a backend's operations by name. Each returns its reply, or nil for an empty one.
type Operations[Backend any] map[string]func(Backend, *Call) (any, error)

var (
	openBackend func(*Call) (any, error)
	operations  []func(any, *Call) (any, error)
)

// Register makes the library a backend. If what open returns is an io.Closer, Close must end its goroutines.
func Register[Backend any](manifest string, open func(*Call) (Backend, error), byName Operations[Backend]) {
	if openBackend != nil || len(byName) > C.glue_max_operations {
		panic("berth: Register was called twice, or with too many operations")
	}
	openBackend = func(call *Call) (any, error) { return open(call) }
	C.glue_describe(C.CString(manifest))
	for name, run := range byName {
		run := run
		C.glue_add_operation(C.int(len(operations)), C.CString(name))
		operations = append(operations, func(backend any, call *Call) (any, error) { return run(backend.(Backend), call) })
	}
}

// Forward returns an operation that a host service answers.
func Forward[Backend any](service string) func(Backend, *Call) (any, error) {
	return func(_ Backend, call *Call) (any, error) {
		var request, reply Fields
		if err := call.Request(&request); err != nil {
			return nil, err
		}
		err := call.Ask(service, request, &reply)
		return reply, err
	}
}

// guarded turns a panic into an error. Its stack goes to the host's log.
func guarded(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the backend panicked: %v", cause)
			log.Printf("%v\n%s", err, debug.Stack())
		}
	}()
	return run()
}

func answer(raw *C.berth_call, operation func(*Call) (any, error)) C.berth_status {
	call := &Call{Host: Host{raw.host}, raw: raw}
	defer call.end()
	err := guarded(func() error {
		call.request = call.encode(raw.request)
		reply, err := operation(call)
		if err != nil {
			return err
		}
		return call.write(raw.reply, reply)
	})
	if err == nil {
		return C.BERTH_OK
	}
	status := Failed
	_ = guarded(func() error { // Even an error's own methods can panic.
		status = statusOf(err)
		return call.write(raw.reply, Fields{"message": err.Error()})
	})
	return C.berth_status(status)
}

//export berthAwaitInit
func berthAwaitInit() {}

//export berthOpen
func berthOpen(handle *C.uintptr_t, raw *C.berth_call) C.berth_status {
	return answer(raw, func(call *Call) (any, error) {
		backend, err := openBackend(call)
		if err == nil {
			*handle = C.uintptr_t(cgo.NewHandle(backend))
		}
		return nil, err
	})
}

//export berthRun
func berthRun(index C.int, handle C.uintptr_t, raw *C.berth_call) C.berth_status {
	return answer(raw, func(call *Call) (any, error) { return operations[index](cgo.Handle(handle).Value(), call) })
}

//export berthClose
func berthClose(handle C.uintptr_t) {
	defer cgo.Handle(handle).Delete()
	if backend, ok := cgo.Handle(handle).Value().(io.Closer); ok {
		if err := guarded(backend.Close); err != nil {
			log.Printf("cannot close the backend: %v", err)
		}
	}
}
