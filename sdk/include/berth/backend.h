/* SPDX-License-Identifier: Apache-2.0 */
/* The berth backend ABI, major version 1. C99.
 *
 * A backend is a shared library named libbackend_NAME.so with one export, berth_backend_v1(). It offers a manifest
 * and named operations that share one signature. Requests and replies are JSON documents that the host owns and lends
 * functions for; their schemas are published beside this header.
 *
 * Structs begin with their size and only grow. Nothing becomes required within a major version. */
#ifndef BERTH_BACKEND_H
#define BERTH_BACKEND_H

/* NOLINTBEGIN(modernize-*): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BERTH_ABI_MAJOR 1
#define BERTH_ABI_MINOR 1

/* The minor version that your backend needs of its host. What came later does not compile until you raise it, for the
 * whole library: with berth_add_backend(NAME ABI 1.1 ...) in CMake, or else with -DBERTH_OLDEST_HOST_MINOR=1. */
#ifndef BERTH_OLDEST_HOST_MINOR
#define BERTH_OLDEST_HOST_MINOR 0
#endif
#if BERTH_OLDEST_HOST_MINOR > BERTH_ABI_MINOR
#error "BERTH_OLDEST_HOST_MINOR names a later ABI than this SDK has"
#endif

#if defined(__has_attribute)
#if __has_attribute(unavailable)
#define BERTH_TOO_NEW(advice) __attribute__((unavailable(advice)))
#endif
#endif
#ifndef BERTH_TOO_NEW
#define BERTH_TOO_NEW(advice) __attribute__((deprecated(advice)))
#endif

#if BERTH_OLDEST_HOST_MINOR >= 1
#define BERTH_SINCE_1_1
#else
#define BERTH_SINCE_1_1 BERTH_TOO_NEW("add ABI 1.1 to berth_add_backend(), or pass -DBERTH_OLDEST_HOST_MINOR=1")
#endif

/* With any status but BERTH_OK, the reply is {"message": "what failed, and why"}.
 * A status that the receiver does not know counts as BERTH_FAILED. */
typedef int32_t berth_status;
enum {
  BERTH_OK = 0,
  BERTH_FAILED = 1,      /* None of the below. */
  BERTH_INVALID = 2,     /* The request is wrong; repeating it cannot help. */
  BERTH_NOT_FOUND = 3,   /* The instance, image or volume does not exist. */
  BERTH_CONFLICT = 4,    /* It is in use, or in the wrong state. */
  BERTH_UNSUPPORTED = 5, /* No such operation or service. */
  BERTH_UNAVAILABLE = 6, /* Something that the call depends on is away; try later. */
  BERTH_TIMED_OUT = 7,   /* The deadline passed. The effect is unknown. */
  BERTH_CANCELLED = 8    /* The cancel descriptor became readable. The effect is unknown. */
};

/* One value in a document. It stays valid until it is replaced or its document is released. */
typedef struct berth_json berth_json;

typedef int32_t berth_json_type;
enum {
  BERTH_JSON_NULL = 0,
  BERTH_JSON_BOOLEAN = 1,
  BERTH_JSON_INTEGER = 2,
  BERTH_JSON_REAL = 3,
  BERTH_JSON_STRING = 4,
  BERTH_JSON_ARRAY = 5,
  BERTH_JSON_OBJECT = 6,
  BERTH_JSON_DESCRIPTOR = 7 /* An open file descriptor. As text it is {"$fd": INDEX}. */
};

/* Any thread may call these, but only one at a time may write to a document. */
typedef struct berth_json_api {
  uint32_t size;

  /* Readers. Given NULL or a value of another type they return NULL, 0, "" or -1, so calls can be chained. */
  berth_json_type (*type)(const berth_json* value);
  const berth_json* (*get)(const berth_json* object, const char* key);
  size_t (*count)(const berth_json* array_or_object);
  const berth_json* (*at)(const berth_json* array_or_object, size_t index);
  const char* (*key_at)(const berth_json* object, size_t index);
  int (*boolean)(const berth_json* value);
  int64_t (*integer)(const berth_json* value);
  double (*real)(const berth_json* value);
  const char* (*string)(const berth_json* value); /* Ends with a zero byte; count() gives its length. */
  int (*descriptor)(const berth_json* value);     /* Borrowed: dup() it to keep it. */

  /* Places. Each returns a null value to fill in, and makes its parent an object or an array if it is not one. */
  berth_json* (*put)(berth_json* object, const char* key);
  berth_json* (*append)(berth_json* array);

  /* Writers. Each replaces `value` with a copy of its argument. */
  void (*set_boolean)(berth_json* value, int boolean);
  void (*set_integer)(berth_json* value, int64_t integer);
  void (*set_real)(berth_json* value, double real);
  void (*set_string)(berth_json* value, const char* string);
  void (*set_bytes)(berth_json* value, const char* string, size_t length);
  void (*set_copy)(berth_json* value, const berth_json* source);
  berth_status (*set_descriptor)(berth_json* value, int descriptor); /* Duplicates it. */
  berth_status (*set_parsed)(berth_json* value, const char* text);   /* Such as "[]" or "{\"ready\": true}". */

  /* Documents of your own, for calling host services. A new one is an empty object. Release nothing else. */
  berth_json* (*create)(void);
  void (*release)(berth_json* document);

  /* Writes the text of `value` as snprintf() would, and returns its full length. */
  size_t (*print)(const berth_json* value, char* buffer, size_t capacity);

  /* A value as text and a list of descriptors, for a JSON library of your own. In the text {"$fd": N} stands for item N
   * of the list. So that a user's data cannot pass for that, its keys "$fd", "$$fd" and so on have one more '$'. */

  /* Writes that text as snprintf() would, and returns its full length. */
  size_t (*encode)(const berth_json* value, char* buffer, size_t capacity) BERTH_SINCE_1_1;
  /* Writes up to `capacity` items of that list, and returns how many it has. They are borrowed. */
  size_t (*descriptors)(const berth_json* value, int* list, size_t capacity) BERTH_SINCE_1_1;
  /* The reverse. It duplicates the descriptors. If it fails, `value` becomes {"message": "why"}. */
  berth_status (*decode)(berth_json* value, const char* text, size_t length, const int* list,
                         size_t count) BERTH_SINCE_1_1;
} berth_json_api;

typedef struct berth_host berth_host;

/* One call of an operation. Everything but `host` is valid only until the operation returns. */
typedef struct berth_call {
  uint32_t size;
  int32_t cancel_fd;   /* Becomes readable when the caller gives up. Poll it; never read or close it. */
  int64_t deadline_ns; /* On CLOCK_MONOTONIC. */
  const berth_host* host;
  const berth_json* request; /* Ignore the fields that you do not know. */
  berth_json* reply;         /* An empty object to fill in. */
} berth_call;

/* Valid from open() until close() returns. */
struct berth_host {
  uint32_t size;
  uint32_t abi_minor;
  const berth_json_api* json;

  /* Calls a host service that the manifest lists, and replaces `reply`. Any thread. `within` is the call on whose
   * behalf this one is made, and lends its deadline and cancellation; it may be NULL. */
  berth_status (*call)(const berth_host* host, const char* service, const berth_json* request, berth_json* reply,
                       const berth_call* within);
};

/* Runs on one of the host's worker threads. Calls about one instance come one at a time, in order; others overlap. */
typedef berth_status (*berth_operation_fn)(void* handle, const berth_call* call);

/* An array element, so unlike the other structs it never grows. */
typedef struct berth_operation {
  const char* name;
  berth_operation_fn run;
} berth_operation;

typedef struct berth_backend {
  uint32_t size;
  uint32_t abi_major;         /* BERTH_ABI_MAJOR. */
  uint32_t oldest_host_minor; /* BERTH_OLDEST_HOST_MINOR. A host whose BERTH_ABI_MINOR is lower refuses it. */
  const char* manifest;       /* JSON text; see manifest.json. */

  /* Sets the handle that every operation receives. One library may be open several times at once. May be NULL. */
  berth_status (*open)(void** handle, const berth_call* call);
  /* Ends the backend's threads and leaves its workloads running. No call is in progress. May be NULL. */
  void (*close)(void* handle);

  /* Ends with {NULL, NULL}. Required: probe, start, stop, destroy, list. */
  const berth_operation* operations;
} berth_backend;

/* A message on the `control` descriptor of a set of streams, which is a SOCK_SEQPACKET socket. Ignore unknown kinds. */
typedef struct berth_control {
  int32_t kind;
  int32_t first;
  int32_t second;
} berth_control;
enum {
  BERTH_CONTROL_RESIZE = 1, /* To the backend: rows, columns. */
  BERTH_CONTROL_SIGNAL = 2, /* To the backend: the signal's number. */
  BERTH_CONTROL_EXIT = 3    /* To the host, after exec: the exit code, and its signal, 0, or -1 if it never ran. */
};

/* The logs operation writes records: this head, in the machine's byte order, and then `length` bytes of output. */
typedef struct berth_log_record {
  uint32_t stream; /* 1 is stdout and 2 is stderr. A last record with 0 says that nothing is missing. */
  uint32_t length; /* At most BERTH_MAX_LOG_RECORD. */
  int64_t time_ns; /* When it was written, since the Unix epoch. The same on every reading. */
} berth_log_record;
enum { BERTH_MAX_LOG_RECORD = 65536 };

/* Returns a struct that lives as long as the library. It must do no other work. */
__attribute__((visibility("default"))) const berth_backend* berth_backend_v1(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
