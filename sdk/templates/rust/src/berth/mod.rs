// SPDX-License-Identifier: Apache-2.0
//! berth's backend ABI, for Rust. Implement `Backend`, and name its operations in `export_backend!`.
//! An error or a panic in an operation fails that call.

// A backend seldom uses all of this.
#![allow(dead_code, unused_imports)]

pub mod abi;
mod json;

pub use json::{Encoded, Json, Message};
use std::ffi::CString;
use std::os::raw::{c_int, c_long, c_void};
use std::os::unix::io::BorrowedFd;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::time::Duration;

/// One opening of the library. It is dropped at `close`, and must then end its threads.
pub trait Backend: Sized + Send + Sync {
    fn open(call: &Call, request: Json) -> Result<Self>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Failed = 1,
    Invalid,
    NotFound,
    Conflict,
    Unsupported,
    Unavailable,
    TimedOut,
    Cancelled,
}

/// `?` turns any standard error into one of these, with `Status::Failed`.
#[derive(Debug)]
pub struct Error {
    pub status: Status,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(status: Status, message: impl Into<String>) -> Error {
        let message = message.into();
        Error { status, message }
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Error {
        Error::new(Status::Failed, error.to_string())
    }
}

/// The error that a status and its reply stand for, if any.
unsafe fn check(json: &abi::JsonApi, status: i32, reply: *const abi::Value) -> Result<()> {
    use Status::*;
    let status = match status {
        abi::OK => return Ok(()),
        2 => Invalid,
        3 => NotFound,
        4 => Conflict,
        5 => Unsupported,
        6 => Unavailable,
        7 => TimedOut,
        8 => Cancelled,
        _ => Failed,
    };
    Err(match &Json::read(json, reply)?["message"] {
        Json::String(message) => Error::new(status, message.to_string_lossy()),
        _ => Error::new(status, "the host gave no reason"),
    })
}

/// The host's services, for a thread of the backend's own. Use it only until the backend is dropped.
#[derive(Clone, Copy)]
pub struct Host(*const abi::Host);

// The host may be called from any thread.
unsafe impl Send for Host {}
unsafe impl Sync for Host {}

struct Document<'a>(&'a abi::JsonApi, *mut abi::Value);

impl Drop for Document<'_> {
    fn drop(&mut self) {
        unsafe { (self.0.release)(self.1) }
    }
}

impl Host {
    pub fn ask<M: Message>(self, service: &str, request: &M) -> Result<M> {
        self.ask_within(service, request, std::ptr::null())
    }

    fn ask_within<M: Message>(self, name: &str, request: &M, call: *const abi::Call) -> Result<M> {
        let name = CString::new(name)?;
        unsafe {
            let json = &*(*self.0).json;
            let [input, output] = [(); 2].map(|_| Document(json, (json.create)()));
            request.write(json, input.1)?;
            let status = ((*self.0).call)(self.0, name.as_ptr(), input.1, output.1, call);
            check(json, status, output.1)?;
            M::read(json, output.1)
        }
    }
}

/// The operation in progress.
pub struct Call<'a>(&'a abi::Call);

impl Call<'_> {
    /// Calls a host service, which obeys this call's deadline and cancellation.
    pub fn ask<M: Message>(&self, service: &str, request: &M) -> Result<M> {
        self.host().ask_within(service, request, self.0)
    }

    pub fn host(&self) -> Host {
        Host(self.0.host)
    }

    /// It becomes readable when the caller gives up. Poll it, and never read it.
    pub fn cancellation(&self) -> Option<BorrowedFd<'_>> {
        (self.0.cancel_fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(self.0.cancel_fd) })
    }

    pub fn time_left(&self) -> Duration {
        const CLOCK_MONOTONIC: c_int = 1;
        extern "C" {
            fn clock_gettime(clock: c_int, time: &mut [c_long; 2]) -> c_int;
        }
        let mut now = [0; 2];
        unsafe { clock_gettime(CLOCK_MONOTONIC, &mut now) };
        let deadline = Duration::from_nanos(self.0.deadline_ns as u64);
        deadline.saturating_sub(Duration::new(now[0] as u64, now[1] as u32))
    }
}

/// Runs an operation, and lets no panic reach the host.
pub unsafe fn answer<Request: Message, Reply: Message>(
    call: &abi::Call,
    operation: impl FnOnce(&Call, Request) -> Result<Reply>,
) -> i32 {
    let json = &*(*call.host).json;
    let run =
        || operation(&Call(call), Request::read(json, call.request)?)?.write(json, call.reply);
    let error = match catch_unwind(AssertUnwindSafe(run)) {
        Ok(Ok(())) => return abi::OK,
        Ok(Err(error)) => error,
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
            let text = text.unwrap_or("no message");
            Error::new(Status::Failed, format!("the backend panicked: {text}"))
        }
    };
    let reply = Json::object().with("message", error.message);
    let _ = reply.write(json, call.reply);
    error.status as i32
}

pub unsafe extern "C" fn open<B: Backend>(handle: &mut *mut c_void, call: &abi::Call) -> i32 {
    answer(call, |call, request| {
        *handle = Box::into_raw(Box::new(B::open(call, request)?)).cast();
        Ok(Json::object())
    })
}

pub unsafe extern "C" fn close<B: Backend>(handle: *mut c_void) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(Box::from_raw(handle.cast::<B>()))));
}

/// Defines the library's one export. Each operation is `fn(&Backend, &Call, M) -> Result<N>`, where
/// `M` and `N` are `Json` or `Encoded`.
macro_rules! export_backend {
    ($backend:ty, $manifest:expr, { $($name:literal => $operation:expr),+ $(,)? }) => {
        #[no_mangle]
        extern "C" fn berth_backend_v1() -> &'static $crate::berth::abi::Backend {
            use std::os::raw::c_void;
            use $crate::berth::{abi, answer, close, open};
            const OPERATIONS: &[abi::Operation] = &[
                $({
                    unsafe extern "C" fn run(handle: *mut c_void, call: &abi::Call) -> i32 {
                        let backend = &*handle.cast::<$backend>();
                        answer(call, |call, request| $operation(backend, call, request))
                    }
                    abi::Operation { name: concat!($name, "\0").as_ptr(), run: Some(run) }
                },)+
                abi::Operation { name: std::ptr::null(), run: None },
            ];
            static BACKEND: abi::Backend = abi::Backend {
                size: std::mem::size_of::<abi::Backend>() as u32,
                abi_major: abi::MAJOR,
                oldest_host_minor: abi::OLDEST_HOST_MINOR,
                manifest: concat!($manifest, "\0").as_ptr(),
                open: open::<$backend>,
                close: close::<$backend>,
                operations: OPERATIONS.as_ptr(),
            };
            &BACKEND
        }
    };
}
