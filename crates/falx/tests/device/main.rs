//! Tests that run on whichever device `FALX_DEVICE` names. They are one binary, built once and run
//! again for each device.

mod support;

mod buffers;
mod devices;
mod failures;
mod host;
mod launches;
mod ordering;
mod process;
mod replay;
mod usm;
