//! Tests that run on whichever device `FALX_DEVICE` names. They are one binary, built once and run
//! again for each device.

mod support;

mod buffers;
mod devices;
mod failures;
mod heap;
mod host;
mod host_only;
mod launches;
mod objects;
mod ordering;
mod panics;
mod printing;
mod process;
mod recursion;
mod replay;
mod usm;
