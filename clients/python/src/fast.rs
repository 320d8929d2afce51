//! `Agent.next_id` and `Counter.next`, as methods of CPython's C API. Each gives a number if there is
//! one to be had at once, and else calls the Python method that it has replaced.
//!
//! PyO3's methods will not do, for two reasons:
//! - CPython speeds a call up only if the method belongs to the object's very class, and ours are
//!   subclasses, written in Python.
//! - Before 3.14, an interpreter that exits ends its daemon threads by unwinding them from wherever
//!   they run Python. A Rust frame that catches panics, or has anything to drop, aborts the process
//!   then. [`method`] has nothing of the kind, and is the only Rust frame under which Python runs.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{mem, ptr};

use pyo3::exceptions::PyTypeError;
use pyo3::ffi::{self, Py_ssize_t, PyObject};
use pyo3::prelude::*;
use pyo3::pyclass::boolean_struct::True;
use pyo3::types::{PyDict, PyTuple, PyType};
use pyo3::{Borrowed, PyClass};

use crate::bases::{AgentBase, CounterBase};

trait Fast: PyClass<Frozen = True> + Sync {
    const NAME: &CStr;
    /// The name under which the subclass keeps the Python method.
    const SLOW_NAME: &CStr;

    fn at_once(&self) -> Option<i64>;
}

impl Fast for AgentBase {
    const NAME: &CStr = c"next_id";
    const SLOW_NAME: &CStr = c"_next_id_in_python";

    #[inline]
    fn at_once(&self) -> Option<i64> {
        self._try_next_id()
    }
}

impl Fast for CounterBase {
    const NAME: &CStr = c"next";
    const SLOW_NAME: &CStr = c"_next_in_python";

    #[inline]
    fn at_once(&self) -> Option<i64> {
        self._try_next()?.try_into().ok()
    }
}

/// Puts the fast method in front of the Python one of `subclass`, and gives the class back.
#[pyfunction]
pub(crate) fn with_fast_path(subclass: Bound<'_, PyType>) -> PyResult<Bound<'_, PyType>> {
    if subclass.is_subclass_of::<AgentBase>()? {
        install::<AgentBase>(&subclass)?;
    } else if subclass.is_subclass_of::<CounterBase>()? {
        install::<CounterBase>(&subclass)?;
    } else {
        return Err(PyTypeError::new_err("only an agent or a counter has a fast path"));
    }
    Ok(subclass)
}

/// `class` is a subclass of `T`.
fn install<T: Fast>(class: &Bound<'_, PyType>) -> PyResult<()> {
    type Unwinding =
        unsafe extern "C-unwind" fn(Object, *const Object, Py_ssize_t, Object) -> Object;
    let name = <T as Fast>::NAME.to_string_lossy();
    let slow = class.getattr(&*name)?;
    let doc = slow.getattr("__doc__")?.extract::<Option<String>>()?.unwrap_or_default();
    let doc = CString::new(format!("{name}($self, /, *, timeout=None)\n--\n\n{doc}"))?;
    // SAFETY: the two types differ only in that ours may be unwound, which C allows.
    let function =
        unsafe { mem::transmute::<Unwinding, ffi::PyCFunctionFastWithKeywords>(method::<T>) };
    let definition = Box::leak(Box::new(ffi::PyMethodDef {
        ml_name: <T as Fast>::NAME.as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: function },
        ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
        ml_doc: doc.into_raw(),
    }));
    // SAFETY: the definition and its strings are never freed. The descriptor is a new reference,
    // and it calls `method` only with an instance of `class`.
    let fast = unsafe {
        Bound::from_owned_ptr_or_err(
            class.py(),
            ffi::PyDescr_NewMethod(class.as_type_ptr(), definition),
        )
    }?;
    class.setattr(T::SLOW_NAME.to_string_lossy(), slow)?;
    class.setattr(name, fast)
}

type Object = *mut PyObject;

/// # Safety
/// Only CPython may call this, as a `METH_FASTCALL | METH_KEYWORDS` method of a `T`.
unsafe extern "C-unwind" fn method<T: Fast>(
    this: Object,
    values: *const Object,
    positional: Py_ssize_t,
    names: Object,
) -> Object {
    // SAFETY: the thread is attached, and the arguments are as each callee needs them. Each new
    // reference is checked for null, and then released or returned.
    unsafe {
        if positional == 0 && names.is_null() {
            let number = number_or_negative::<T>(this);
            if number >= 0 {
                return ffi::PyLong_FromLongLong(number);
            }
        }
        let call = pack_call(this, T::SLOW_NAME.as_ptr(), values, positional, names);
        if call.is_null() {
            return call;
        }
        let result = ffi::PyObject_Call(
            ffi::PyTuple_GetItem(call, 0),
            ffi::PyTuple_GetItem(call, 1),
            ffi::PyTuple_GetItem(call, 2),
        );
        ffi::Py_DecRef(call);
        result
    }
}

/// A panic gives a negative number too. The Python method then meets it, and PyO3 raises it.
///
/// # Safety
/// The thread is attached, and `this` is a `T`.
#[inline(never)]
unsafe fn number_or_negative<T: Fast>(this: Object) -> i64 {
    // SAFETY: as the caller promises.
    let this = unsafe { Borrowed::from_ptr(Python::assume_attached(), this).cast_unchecked::<T>() };
    catch_unwind(AssertUnwindSafe(|| this.get().at_once())).ok().flatten().unwrap_or(-1)
}

/// A new tuple of the bound method, its arguments and its keywords; or null, with an exception set.
///
/// # Safety
/// The thread is attached, `method` is a C string, and the rest are as CPython passes them.
#[cold]
#[inline(never)]
unsafe extern "C" fn pack_call(
    this: Object,
    method: *const std::ffi::c_char,
    values: *const Object,
    positional: Py_ssize_t,
    names: Object,
) -> Object {
    // SAFETY: `values` has the positional arguments, and then one for each of `names`, which is a
    // tuple or null. All of them outlive this call.
    let pack = |py: Python<'_>| unsafe {
        let value = |index: usize| Borrowed::from_ptr(py, *values.add(index));
        let (positional, keywords) = (positional as usize, PyDict::new(py));
        if let Some(names) = Borrowed::from_ptr_or_opt(py, names) {
            for (index, name) in names.cast_unchecked::<PyTuple>().iter().enumerate() {
                keywords.set_item(name, value(positional + index))?;
            }
        }
        let method = Bound::from_owned_ptr_or_err(py, ffi::PyObject_GetAttrString(this, method))?;
        let call = (method, PyTuple::new(py, (0..positional).map(value))?, keywords);
        PyResult::Ok(call.into_pyobject(py)?.into_ptr())
    };
    let restoring = |py: Python<'_>| {
        pack(py).unwrap_or_else(|error| {
            error.restore(py);
            ptr::null_mut()
        })
    };
    // SAFETY: the thread is attached. This only tells PyO3 so, even while the interpreter exits.
    unsafe { Python::attach_unchecked(restoring) }
}
