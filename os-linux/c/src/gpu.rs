//! Views in GPU memory. The call is there in every build, so that a program links with any.

use std::ffi::c_void;

use transom_c_core::Status;
use transom_c_core::arguments::Out;
use transom_c_core::calls::done;
use transom_c_core::records::{Endpoint, View};

use crate::setup::with;

#[unsafe(no_mangle)]
#[cfg_attr(not(feature = "gpu"), allow(unused_variables))]
unsafe extern "C" fn transom_view_on_gpu(
    endpoint: *mut Endpoint,
    view: View,
    start: Out<*const c_void>,
) -> Status {
    with(endpoint, |endpoint| {
        let start = start.required()?;
        #[cfg(feature = "gpu")]
        return done(endpoint.view_on_gpu(view.into()).map(|it| start.put(it.as_ptr().cast())));
        #[cfg(not(feature = "gpu"))]
        done(Err(transom_linux::Error::Unsupported))
    })
}
