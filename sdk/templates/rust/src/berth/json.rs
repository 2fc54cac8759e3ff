// SPDX-License-Identifier: Apache-2.0
//! The two forms that a request or a reply can take: a `Json` tree, or `Encoded` text.

use super::abi::{self, JsonApi, Value};
use super::{check, Error, Result, Status};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::io::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::ptr::null_mut;
use std::sync::Arc;

/// Indexing by a key that is missing gives `Null`.
#[derive(Clone, Debug)]
pub enum Json {
    Null,
    Bool(bool),
    Integer(i64),
    Real(f64),
    /// A workload's arguments and environment need not be UTF-8.
    String(OsString),
    Array(Vec<Json>),
    Object(BTreeMap<String, Json>),
    Descriptor(Arc<OwnedFd>),
}

/// For a JSON library such as serde_json. In the text, `{"$fd": N}` stands for `descriptors[N]`.
#[derive(Debug, Default)]
pub struct Encoded {
    pub text: Vec<u8>,
    pub descriptors: Vec<OwnedFd>,
}

impl Json {
    pub fn object() -> Json {
        Json::Object(BTreeMap::new())
    }

    /// Sets a member. Panics unless this is an object.
    pub fn with(mut self, key: &str, value: impl Into<Json>) -> Json {
        match &mut self {
            Json::Object(members) => members.insert(key.into(), value.into()),
            _ => panic!("cannot set {key:?} in a value that is not an object"),
        };
        self
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Json::Bool(value) => Some(*value),
            _ => None,
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Json::Integer(value) => Some(*value),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Json::String(value) => value.to_str(),
            _ => None,
        }
    }
}

impl std::ops::Index<&str> for Json {
    type Output = Json;
    fn index(&self, key: &str) -> &Json {
        match self {
            Json::Object(members) => members.get(key).unwrap_or(&Json::Null),
            _ => &Json::Null,
        }
    }
}

macro_rules! json_from {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Json {
            fn from(value: $from) -> Json {
                Json::$variant(value.into())
            }
        }
    )*};
}
json_from!(bool => Bool, i32 => Integer, i64 => Integer, f64 => Real, OwnedFd => Descriptor);
json_from!(&str => String, String => String, OsString => String);

impl From<&Json> for Json {
    fn from(value: &Json) -> Json {
        value.clone()
    }
}

impl<T: Into<Json>> From<Vec<T>> for Json {
    fn from(items: Vec<T>) -> Json {
        Json::Array(items.into_iter().map(Into::into).collect())
    }
}

/// What an operation may take and return.
pub trait Message: Sized {
    /// # Safety
    /// `value` is in a live document of the host that `json` is from.
    unsafe fn read(json: &JsonApi, value: *const Value) -> Result<Self>;
    /// # Safety
    /// As for `read`.
    unsafe fn write(&self, json: &JsonApi, value: *mut Value) -> Result<()>;
}

unsafe fn duplicate(descriptor: RawFd) -> Result<OwnedFd> {
    Ok(BorrowedFd::borrow_raw(descriptor).try_clone_to_owned()?)
}

impl Message for Json {
    unsafe fn read(json: &JsonApi, value: *const Value) -> Result<Json> {
        let count = (json.count)(value);
        let item = |index| Json::read(json, (json.at)(value, index));
        let member = |index| {
            let key = CStr::from_ptr((json.key_at)(value, index));
            Ok((key.to_string_lossy().into_owned(), item(index)?))
        };
        Ok(match (json.type_of)(value) {
            abi::BOOLEAN => Json::Bool((json.boolean)(value) != 0),
            abi::INTEGER => Json::Integer((json.integer)(value)),
            abi::REAL => Json::Real((json.real)(value)),
            abi::STRING => {
                let bytes = std::slice::from_raw_parts((json.string)(value), count);
                Json::String(OsString::from_vec(bytes.to_vec()))
            }
            abi::ARRAY => Json::Array((0..count).map(item).collect::<Result<_>>()?),
            abi::OBJECT => Json::Object((0..count).map(member).collect::<Result<_>>()?),
            abi::DESCRIPTOR => duplicate((json.descriptor)(value))?.into(),
            _ => Json::Null,
        })
    }

    unsafe fn write(&self, json: &JsonApi, value: *mut Value) -> Result<()> {
        match self {
            Json::Null => (json.set_copy)(value, std::ptr::null()),
            Json::Bool(it) => (json.set_boolean)(value, (*it).into()),
            Json::Integer(it) => (json.set_integer)(value, *it),
            Json::Real(it) => (json.set_real)(value, *it),
            Json::String(it) => (json.set_bytes)(value, it.as_bytes().as_ptr(), it.len()),
            Json::Array(items) => {
                (json.set_parsed)(value, "[]\0".as_ptr());
                for item in items {
                    item.write(json, (json.append)(value))?;
                }
            }
            Json::Object(members) => {
                (json.set_parsed)(value, "{}\0".as_ptr());
                for (key, member) in members {
                    let key = CString::new(key.as_str())?;
                    member.write(json, (json.put)(value, key.as_ptr()))?;
                }
            }
            Json::Descriptor(it) => {
                if (json.set_descriptor)(value, it.as_raw_fd()) != abi::OK {
                    return Err(Error::new(Status::Failed, "cannot duplicate a descriptor"));
                }
            }
        }
        Ok(())
    }
}

impl Message for Encoded {
    unsafe fn read(json: &JsonApi, value: *const Value) -> Result<Encoded> {
        let mut text = vec![0; (json.encode)(value, null_mut(), 0) + 1];
        (json.encode)(value, text.as_mut_ptr(), text.len());
        text.pop();
        let mut list = vec![-1; (json.descriptors)(value, null_mut(), 0)];
        (json.descriptors)(value, list.as_mut_ptr(), list.len());
        let descriptors = list.iter().map(|it| duplicate(*it));
        let descriptors = descriptors.collect::<Result<_>>()?;
        Ok(Encoded { text, descriptors })
    }

    unsafe fn write(&self, json: &JsonApi, value: *mut Value) -> Result<()> {
        let list: Vec<RawFd> = self.descriptors.iter().map(AsRawFd::as_raw_fd).collect();
        let text = &self.text;
        let status = (json.decode)(value, text.as_ptr(), text.len(), list.as_ptr(), list.len());
        check(json, status, value)
    }
}
