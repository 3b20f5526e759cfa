//! Gives a release build's linker `order.ld`, which keeps the code that a cluster runs together and so saves memory.

use std::env;

fn main() {
    let setting = |name| env::var(name).unwrap_or_default();
    // This target's usual linkers read such a script. One that the user has chosen, such as mold, may not.
    let has_usual_linker = setting("TARGET") == "x86_64-unknown-linux-gnu"
        && setting("RUSTC_LINKER").is_empty()
        && !setting("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if has_usual_linker && setting("PROFILE") == "release" {
        println!("cargo::rustc-link-arg-bins=-T{}/order.ld", setting("CARGO_MANIFEST_DIR"));
    }
    println!("cargo::rerun-if-changed=order.ld");
}
