//! The graph, with no device.
