//! Lists devices for a `cargo falx` that was built without the runtime, as this repository's alias is.

#[path = "../../../crates/cargo-falx/src/devices/listing.rs"]
mod listing;

fn main() -> std::io::Result<()> {
    listing::print()
}
