use napi::{Result, check_status, sys};
use std::ptr::null_mut;

/// A new `ArrayBuffer` that holds a copy of the parts, which must not all be empty.
pub unsafe fn array_buffer(env: sys::napi_env, parts: &[&[u8]]) -> Result<sys::napi_value> {
    let length = parts.iter().map(|it| it.len()).sum();
    let (mut data, mut buffer) = (null_mut(), null_mut());
    // SAFETY: the new buffer has room for exactly these parts.
    unsafe {
        let status = sys::napi_create_arraybuffer(env, length, &mut data, &mut buffer);
        check_status!(status)?;
        for part in parts {
            data.copy_from_nonoverlapping(part.as_ptr().cast(), part.len());
            data = data.add(part.len());
        }
    }
    Ok(buffer)
}
