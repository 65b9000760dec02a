//! NVIDIA GPUs.

pub(crate) fn find() -> Result<Vec<super::Found>, String> {
    Err("this build of falx has no CUDA back end".into())
}
