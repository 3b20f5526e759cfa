//! ConfigMaps and Secrets from flags. A Secret's values can come from files and variables, and so never pass the agent.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_object::{Map, Value};
use serde_json::json;

use crate::call::Call;
use crate::error::{Code, Result, at_file, usage};
use crate::loose::object;

#[derive(clap::Args)]
pub(super) struct Entries {
    /// The new object's name
    pub(super) name: String,
    /// An entry
    #[arg(long, value_name = "KEY=VALUE")]
    from_literal: Vec<String>,
    /// A file, or each file of a folder
    #[arg(long, value_name = "[KEY=]PATH")]
    from_file: Vec<String>,
    /// A file with a KEY=VALUE on each line
    #[arg(long, value_name = "PATH")]
    from_env_file: Vec<PathBuf>,
}

type Values = Vec<(String, Vec<u8>)>;

impl Entries {
    fn values(&self, call: &Call) -> Result<Values> {
        let literals = self
            .from_literal
            .iter()
            .map(|word| word.split_once('=').ok_or_else(|| usage("--from-literal takes KEY=VALUE")));
        let mut values =
            literals.map(|pair| pair.map(|(key, value)| (key.into(), value.into()))).collect::<Result<Values>>()?;
        let base_name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        for word in &self.from_file {
            let (key, path) =
                word.split_once('=').map_or((None, Path::new(word)), |(key, path)| (Some(key), Path::new(path)));
            if key.is_none() && path.is_dir() {
                call.require_shell("a local folder")?;
                for entry in path.read_dir().map_err(at_file(path))? {
                    let file = entry.map_err(at_file(path))?.path();
                    values.extend(
                        file.is_file()
                            .then(|| Ok::<_, crate::error::Error>((base_name(&file), call.read(&file)?)))
                            .transpose()?,
                    );
                }
            } else {
                values.push((key.map_or_else(|| base_name(path), String::from), call.read(path)?));
            }
        }
        for file in &self.from_env_file {
            let flaw = |why: &str| {
                Code::InputInvalid.says(format_args!("{}{why}", file.display())).fixed_by("help create secret generic")
            };
            let bytes = call.read(file)?;
            let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
            if is_malformed {
                return Err(flaw(" is not UTF-8"));
            }
            for (at, line) in text
                .lines()
                .flat_map(|line| line.split('\r'))
                .map(str::trim_start)
                .enumerate()
                .filter(|(_, it)| !it.is_empty() && !it.starts_with('#'))
            {
                let (key, value) =
                    line.split_once('=').ok_or_else(|| flaw(&format!(", line {}: expected KEY=VALUE", at + 1)))?;
                values.push((key.into(), value.into()));
            }
        }
        Ok(values)
    }

    pub(super) fn config_map(&self, call: &Call) -> Result<Map> {
        let (mut texts, mut others) = (BTreeMap::new(), BTreeMap::new());
        for (key, value) in distinct(self.values(call)?)? {
            match String::from_utf8(value) {
                Ok(text) => texts.insert(key, text),
                Err(binary) => others.insert(key, STANDARD.encode(binary.as_bytes())),
            };
        }
        Ok(object!({ "data": texts, "binaryData": others }))
    }
}

fn distinct(values: Values) -> Result<Values> {
    match itertools::Itertools::duplicates(values.iter().map(|(key, _)| key)).next().cloned() {
        Some(key) => Err(usage(format_args!("the key {key:?} is given twice"))),
        None => Ok(values),
    }
}

#[derive(clap::Subcommand)]
pub(super) enum Secret {
    /// From files, variables or literals
    Generic {
        #[command(flatten)]
        entries: Entries,
        /// The value of one of this process's variables
        #[arg(long, value_name = "[KEY=]VARIABLE")]
        from_env: Vec<String>,
        /// The Secret's type
        #[arg(long = "type", value_name = "TYPE", default_value = "Opaque")]
        sort: String,
    },
    /// From a certificate and its key
    Tls {
        /// The new object's name
        name: String,
        /// A PEM file of the certificate and its chain
        #[arg(long, value_name = "PATH")]
        cert: PathBuf,
        /// A PEM file of the private key
        #[arg(long, value_name = "PATH")]
        key: PathBuf,
    },
    /// For pulling images
    DockerRegistry {
        /// The new object's name
        name: String,
        /// The registry
        #[arg(long, value_name = "HOST")]
        docker_server: String,
        /// Who logs in to it
        #[arg(long, value_name = "NAME")]
        docker_username: String,
        /// The password itself
        #[arg(
            long,
            value_name = "TEXT",
            required_unless_present = "docker_password_env",
            conflicts_with = "docker_password_env"
        )]
        docker_password: Option<String>,
        /// A variable of this process that holds the password
        #[arg(long, value_name = "VARIABLE")]
        docker_password_env: Option<String>,
    },
}

impl Secret {
    pub(super) fn name(&self) -> &String {
        match self {
            Self::Generic { entries: Entries { name, .. }, .. }
            | Self::Tls { name, .. }
            | Self::DockerRegistry { name, .. } => name,
        }
    }

    pub(super) fn content(&self, call: &Call) -> Result<Map> {
        let (sort, values) = match self {
            Self::Generic { entries, from_env, sort } => {
                let mut values = entries.values(call)?;
                for (key, name) in from_env.iter().map(|word| word.split_once('=').unwrap_or((word, word))) {
                    values.push((key.into(), variable(call, name)?));
                }
                (sort.as_str(), distinct(values)?)
            }
            Self::Tls { cert, key, .. } => {
                ("kubernetes.io/tls", vec![("tls.crt".into(), call.read(cert)?), ("tls.key".into(), call.read(key)?)])
            }
            Self::DockerRegistry {
                docker_server, docker_username: user, docker_password, docker_password_env, ..
            } => {
                let from_variable = docker_password_env.as_ref().map(|name| variable(call, name)).transpose()?;
                let password = from_variable
                    .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
                    .or(docker_password.clone())
                    .unwrap_or_default();
                let login = json!({ "username": user, "password": password, "auth": STANDARD.encode(format!("{user}:{password}")) });
                (
                    "kubernetes.io/dockerconfigjson",
                    vec![(".dockerconfigjson".into(), json!({ "auths": { docker_server: login } }).to_string().into())],
                )
            }
        };
        let data = Map::from_iter(values.into_iter().map(|(key, value)| (key, STANDARD.encode(value))));
        Ok(object!({ "type": sort, "data": Value::from(data) }))
    }
}

fn variable(call: &Call, name: &str) -> Result<Vec<u8>> {
    call.require_shell("a variable of this machine")?;
    let value = std::env::var_os(name)
        .ok_or_else(|| Code::InputNotFound.says(format_args!("the variable {name} is not set")))?;
    Ok(value.into_vec())
}
