//! Turns `schema.txt` into static schemas and typed views, so that neither can fall behind the table.

mod records;
mod table;
mod views;

use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=schema.txt");
    let text = fs::read_to_string("schema.txt")?;
    let packages = table::parse(&text)?;

    let mut code = String::new();
    for versions in packages.chunk_by(|a, b| a.group_module() == b.group_module()) {
        code += &format!("pub mod {} {{\n", versions[0].group_module());
        for package in versions {
            code += &format!("pub mod {} {{\nuse crate::generated::*;\n", package.version_module());
            code += &records::of(package)?;
            code += &views::of(package);
            code += "}\n";
        }
        code += "}\n";
    }
    code += &records::index(&packages);
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("generated.rs"), code)?)
}
