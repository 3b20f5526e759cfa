//! Outside programs. Those that are missing are installed under `target/`, from conda-forge and PyPI.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

struct Program {
    /// A command whose output holds `expected` if the right version is installed.
    probe: &'static [&'static str],
    expected: &'static str,
    package: &'static str,
}

const PROGRAMS: &[Program] = &[
    Program { probe: &["kubectl", "version", "--client"], expected: "v1.34.", package: "kubernetes-client=1.34" },
    Program { probe: &["helm", "version"], expected: "Version:\"v4.", package: "kubernetes-helm=4" },
    Program { probe: &["etcd", "--version"], expected: "Version: 3.", package: "etcd=3" },
    Program { probe: &["openssl", "version"], expected: "OpenSSL 3.", package: "openssl=3" },
    Program { probe: &["kube-apiserver", "--version"], expected: "v1.34.", package: "kubernetes-server=1.34" },
    Program { probe: &["kubelet", "--version"], expected: "v1.34.", package: "kubernetes-node=1.34" },
];

/// kopf is not on conda-forge. These come from PyPI, into a Python that does.
const PYTHON_PACKAGES: Program = Program {
    probe: &["python3", "-c", "import kopf, kubernetes, mcp, mypy; print(kubernetes.__version__)"],
    expected: "34.",
    package: "kopf==1.* kubernetes==34.* mcp==2.* mypy",
};

/// A PATH on which all of them are found.
pub(crate) fn path() -> Result<OsString> {
    let tools = crate::project_root().join("target/tools");
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([tools.join("bin")].into_iter().chain(env::split_paths(&inherited)))?;
    let lacks_python = !PYTHON_PACKAGES.is_on(&path);
    let missing = PROGRAMS.iter().filter(|program| !program.is_on(&path)).map(|program| program.package);
    let missing: Vec<&str> = missing.chain(["python=3.12", "pip"].into_iter().filter(|_| lacks_python)).collect();
    if !missing.is_empty() {
        install(&tools, &missing)?;
    }
    if lacks_python {
        let mut pip = Command::new(tools.join("bin/python3"));
        pip.args(["-m", "pip", "install", "--quiet"]).args(PYTHON_PACKAGES.package.split(' '));
        ensure!(pip.status()?.success(), "cannot install {} from PyPI", PYTHON_PACKAGES.package);
    }
    Ok(path)
}

impl Program {
    fn is_on(&self, path: &OsString) -> bool {
        let output = Command::new(self.probe[0]).args(&self.probe[1..]).env("PATH", path).output();
        output.is_ok_and(|output| String::from_utf8_lossy(&output.stdout).contains(self.expected))
    }
}

fn install(tools: &Path, packages: &[&str]) -> Result<()> {
    let listed = packages.join(", ");
    let verb = if tools.join("conda-meta").exists() { "install" } else { "create" };
    let attempt = |manager| {
        let mut command = Command::new(manager);
        command
            .args([verb, "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(tools);
        command.args(packages).status().ok()
    };
    eprintln!("Installing {listed} into {}", tools.display());
    let status = ["micromamba", "mamba", "conda"].into_iter().find_map(attempt);
    let status =
        status.with_context(|| format!("put {listed} on PATH, or install micromamba so that this can fetch them"))?;
    ensure!(status.success(), "cannot install {listed}");
    Ok(())
}
