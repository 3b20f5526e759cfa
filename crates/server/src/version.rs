use std::env::consts::{ARCH, OS};

use coracle_object::json::{self, Indenter};
use coracle_object::map;

use crate::response::{self, Response};

pub(crate) const RELEASE: &str = "1.34";

/// The release that coracle answers as. Version checks read `gitVersion`, so it is upstream's to the letter.
pub(crate) fn version() -> Response {
    let (os, arch) = (OS.replace("macos", "darwin"), ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"));
    let version = map! {
        "major": "1", "minor": "34", "gitVersion": coracle_api::KUBERNETES_VERSION,
        "emulationMajor": "1", "emulationMinor": "34", "minCompatibilityMajor": "1", "minCompatibilityMinor": "33",
        "gitCommit": "", "gitTreeState": "", "buildDate": "1970-01-01T00:00:00Z", "goVersion": "",
        "compiler": concat!("coracle ", env!("CARGO_PKG_VERSION")), "platform": format!("{os}/{arch}"),
    };
    response::whole(200, "application/json", Indenter::default().indent(&json::to_vec(&version.into())))
}
