// SPDX-License-Identifier: Apache-2.0

package berth

/*
#include <time.h>
#include "glue.h"
*/
import "C"

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

// Fields is a JSON object. Those that are read into it stay as json.RawMessage, so they can be passed on unchanged.
// In a string, encoding/json would replace bytes that are not UTF-8, which arguments and the environment may have.
type Fields map[string]any

func (fields *Fields) UnmarshalJSON(text []byte) error {
	var raw map[string]json.RawMessage
	err := json.Unmarshal(text, &raw)
	*fields = make(Fields, len(raw))
	for name, value := range raw {
		(*fields)[name] = value
	}
	return err
}

// Descriptor stands for an open file in a request or a reply, until the call ends. Use a pointer for one that may be
// absent, since the zero value stands for the call's first.
type Descriptor struct {
	Index int `json:"$fd"`
}

// Host is the host's services. Any goroutine may use it until the backend is closed.
type Host struct {
	raw *C.berth_host
}

// Ask calls a service on no operation's behalf. Neither its request nor its reply can hold a Descriptor.
func (host Host) Ask(service string, request, reply any) error {
	call := &Call{Host: host}
	defer call.end()
	return call.Ask(service, request, reply)
}

// Call is the operation in progress. It is for one goroutine at a time, and ends when the operation returns.
type Call struct {
	Host        Host
	raw         *C.berth_call
	request     []byte
	descriptors []C.int // What each Descriptor's index stands for.
	context     context.Context
	cleanups    []func()
}

// Request reads the operation's request into value, as json.Unmarshal does.
func (call *Call) Request(value any) error {
	return json.Unmarshal(call.request, value)
}

// Ask calls a host service, which obeys this call's deadline and cancellation. reply may be nil.
func (call *Call) Ask(service string, request, reply any) error {
	input, output := C.glue_create(call.Host.raw), call.document()
	defer C.glue_release(call.Host.raw, input)
	if err := call.write(input, request); err != nil {
		return fmt.Errorf("the request to %s: %w", service, err)
	}
	name := C.CString(service)
	defer C.free(unsafe.Pointer(name))
	if err := call.check(C.glue_call(call.Host.raw, name, input, output, call.raw), output); err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(call.encode(output), reply)
}

// Open returns a copy of a descriptor, which outlasts the call. Close it.
func (call *Call) Open(descriptor Descriptor) (*os.File, error) {
	if descriptor.Index < 0 || descriptor.Index >= len(call.descriptors) {
		return nil, fmt.Errorf("the call has no descriptor %d", descriptor.Index)
	}
	fd, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(call.descriptors[descriptor.Index]), syscall.F_DUPFD_CLOEXEC, 3)
	if errno != 0 {
		return nil, os.NewSyscallError("fcntl", errno)
	}
	return os.NewFile(fd, "descriptor"), nil
}

// Lend returns a Descriptor for a copy of file, to put in a request or a reply. Like Fd, it may make the file blocking.
func (call *Call) Lend(file *os.File) (Descriptor, error) {
	defer runtime.KeepAlive(file)
	var lent Descriptor
	holder := call.document()
	if C.glue_set_descriptor(call.Host.raw, holder, C.int(file.Fd())) != C.BERTH_OK {
		return lent, fmt.Errorf("cannot duplicate the descriptor of %s", file.Name())
	}
	err := json.Unmarshal(call.encode(holder), &lent)
	return lent, err
}

// Context is done at the call's deadline, when it is cancelled, or when it ends.
func (call *Call) Context() context.Context {
	if call.context != nil {
		return call.context
	}
	var now C.struct_timespec
	C.clock_gettime(C.CLOCK_MONOTONIC, &now)
	left := time.Duration(call.raw.deadline_ns) - time.Duration(now.tv_sec)*time.Second - time.Duration(now.tv_nsec)
	ctx, cancel := context.WithTimeout(context.Background(), left)
	call.context, call.cleanups = ctx, append(call.cleanups, cancel)

	var ended [2]int
	if syscall.Pipe2(ended[:], syscall.O_CLOEXEC) != nil {
		return ctx // The deadline still holds.
	}
	watched := make(chan struct{})
	go func() {
		C.glue_await(call.raw.cancel_fd, C.int(ended[0]))
		cancel()
		close(watched)
	}()
	call.cleanups = append(call.cleanups, func() {
		syscall.Write(ended[1], []byte{0})
		<-watched
		syscall.Close(ended[0])
		syscall.Close(ended[1])
	})
	return ctx
}

func (call *Call) end() {
	for _, cleanup := range call.cleanups {
		cleanup()
	}
	call.raw, call.descriptors, call.cleanups = nil, nil, nil
}

// document returns one that lasts as long as the call, and so keeps its descriptors open.
func (call *Call) document() *C.berth_json {
	document := C.glue_create(call.Host.raw)
	call.cleanups = append(call.cleanups, func() { C.glue_release(call.Host.raw, document) })
	return document
}

// The host escapes whatever else would match this.
var reference = regexp.MustCompile(`\{\s*"\$fd"\s*:\s*(\d+)\s*\}`)

// encode returns the text of value, with its descriptors numbered after those that the call already has.
func (call *Call) encode(value *C.berth_json) []byte {
	host := call.Host.raw
	text := make([]byte, C.glue_encode(host, value, nil, 0)+1)
	text = text[:C.glue_encode(host, value, unsafe.Pointer(&text[0]), C.size_t(len(text)))]
	list := make([]C.int, C.glue_descriptors(host, value, nil, 0))
	if len(list) == 0 {
		return text
	}
	C.glue_descriptors(host, value, &list[0], C.size_t(len(list)))
	first := len(call.descriptors)
	call.descriptors = append(call.descriptors, list...)
	return reference.ReplaceAllFunc(text, func(found []byte) []byte {
		index, _ := strconv.Atoi(string(reference.FindSubmatch(found)[1]))
		return []byte(fmt.Sprintf(`{"$fd":%d}`, first+index))
	})
}

func (call *Call) write(to *C.berth_json, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if string(text) == "null" {
		text = []byte("{}")
	}
	var list *C.int
	if len(call.descriptors) > 0 {
		list = &call.descriptors[0]
	}
	length, count := C.size_t(len(text)), C.size_t(len(call.descriptors))
	return call.check(C.glue_decode(call.Host.raw, to, unsafe.Pointer(&text[0]), length, list, count), to)
}

// check returns the error that a status and its reply stand for, if any.
func (call *Call) check(status C.berth_status, reply *C.berth_json) error {
	if status == C.BERTH_OK {
		return nil
	}
	var failure struct{ Message string }
	_ = json.Unmarshal(call.encode(reply), &failure)
	return &Error{Status(status), failure.Message}
}
