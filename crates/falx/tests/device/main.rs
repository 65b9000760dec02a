//! Tests that run on whichever device `FALX_DEVICE` names. They are one binary, built once and run
//! again for each device.

mod support;

mod launches;
