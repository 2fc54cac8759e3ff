// SPDX-License-Identifier: Apache-2.0
//! The structs of <berth/backend.h>, which states their rules.

use std::os::raw::{c_char, c_int, c_void};

pub const MAJOR: u32 = 1;
/// `JsonApi` has the functions of this version.
pub const OLDEST_HOST_MINOR: u32 = 1;

pub const OK: i32 = 0;

pub const BOOLEAN: i32 = 1;
pub const INTEGER: i32 = 2;
pub const REAL: i32 = 3;
pub const STRING: i32 = 4;
pub const ARRAY: i32 = 5;
pub const OBJECT: i32 = 6;
pub const DESCRIPTOR: i32 = 7;

/// A value in a document of the host's.
#[repr(C)]
pub struct Value([u8; 0]);

#[repr(C)]
pub struct JsonApi {
    pub size: u32,
    pub type_of: unsafe extern "C" fn(*const Value) -> i32,
    pub get: unsafe extern "C" fn(*const Value, *const c_char) -> *const Value,
    pub count: unsafe extern "C" fn(*const Value) -> usize,
    pub at: unsafe extern "C" fn(*const Value, usize) -> *const Value,
    pub key_at: unsafe extern "C" fn(*const Value, usize) -> *const c_char,
    pub boolean: unsafe extern "C" fn(*const Value) -> c_int,
    pub integer: unsafe extern "C" fn(*const Value) -> i64,
    pub real: unsafe extern "C" fn(*const Value) -> f64,
    pub string: unsafe extern "C" fn(*const Value) -> *const u8,
    pub descriptor: unsafe extern "C" fn(*const Value) -> c_int,
    pub put: unsafe extern "C" fn(*mut Value, *const c_char) -> *mut Value,
    pub append: unsafe extern "C" fn(*mut Value) -> *mut Value,
    pub set_boolean: unsafe extern "C" fn(*mut Value, c_int),
    pub set_integer: unsafe extern "C" fn(*mut Value, i64),
    pub set_real: unsafe extern "C" fn(*mut Value, f64),
    pub set_string: unsafe extern "C" fn(*mut Value, *const c_char),
    pub set_bytes: unsafe extern "C" fn(*mut Value, *const u8, usize),
    pub set_copy: unsafe extern "C" fn(*mut Value, *const Value),
    pub set_descriptor: unsafe extern "C" fn(*mut Value, c_int) -> i32,
    pub set_parsed: unsafe extern "C" fn(*mut Value, *const u8) -> i32,
    pub create: unsafe extern "C" fn() -> *mut Value,
    pub release: unsafe extern "C" fn(*mut Value),
    pub print: unsafe extern "C" fn(*const Value, *mut u8, usize) -> usize,
    pub encode: unsafe extern "C" fn(*const Value, *mut u8, usize) -> usize,
    pub descriptors: unsafe extern "C" fn(*const Value, *mut c_int, usize) -> usize,
    pub decode: unsafe extern "C" fn(*mut Value, *const u8, usize, *const c_int, usize) -> i32,
}

#[repr(C)]
pub struct Call {
    pub size: u32,
    pub cancel_fd: i32,
    pub deadline_ns: i64,
    pub host: *const Host,
    pub request: *const Value,
    pub reply: *mut Value,
}

#[repr(C)]
pub struct Host {
    pub size: u32,
    pub abi_minor: u32,
    pub json: *const JsonApi,
    pub call: unsafe extern "C" fn(
        *const Host,
        *const c_char,
        *const Value,
        *mut Value,
        *const Call,
    ) -> i32,
}

#[repr(C)]
pub struct Operation {
    pub name: *const u8,
    pub run: Option<unsafe extern "C" fn(*mut c_void, &Call) -> i32>,
}

#[repr(C)]
pub struct Backend {
    pub size: u32,
    pub abi_major: u32,
    pub oldest_host_minor: u32,
    pub manifest: *const u8,
    pub open: unsafe extern "C" fn(&mut *mut c_void, &Call) -> i32,
    pub close: unsafe extern "C" fn(*mut c_void),
    pub operations: *const Operation,
}

// It points only at constants.
unsafe impl Sync for Backend {}
