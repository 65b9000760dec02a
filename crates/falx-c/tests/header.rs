//! The committed header is the one that cbindgen makes.

#[test]
fn the_header_is_current() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let mut header = Vec::new();
    (builder.with_src("src/lib.rs").generate().unwrap()).write(&mut header);
    if std::env::var_os("FALX_BLESS").is_some() {
        std::fs::write("include/falx.h", &header).unwrap();
    }
    let is_current = std::fs::read("include/falx.h").unwrap() == header;
    assert!(is_current, "run `FALX_BLESS=1 cargo test -p falx-c`");
}
