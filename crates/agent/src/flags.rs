//! The flags of every command.

use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;

use crate::access::Grant;

pub(crate) const READ_TIME: Duration = Duration::from_secs(15);
const LONGEST_TIME: Duration = Duration::from_secs(30 * 60);
const USUAL_BYTES: u32 = 16 << 10;

#[derive(Clone, Default, clap::Args)]
pub(crate) struct Flags {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) namespace: Option<String>,
    /// Answer in JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Show whole objects and long text
    #[arg(long, global = true)]
    pub(crate) full: bool,
    /// The most that the answer may hold, up to 4 MiB [default: 16384]
    #[arg(long, global = true, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(512..=4 << 20))]
    pub(crate) max_bytes: Option<u32>,
    /// How long to go on, up to 30m [default: 15s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = bounded_duration)]
    pub(crate) timeout: Option<Duration>,
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) context: Option<String>,
    /// The profile [default: $CORACLE_AGENT_PROFILE, or the file's default]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) profile: Option<String>,
    /// Keep only these of the grants
    #[arg(long, global = true, value_name = "GRANTS", value_delimiter = ',', hide_possible_values = true)]
    pub(crate) allow: Option<Vec<Grant>>,
    /// Keep none of the grants
    #[arg(long, global = true)]
    pub(crate) read_only: bool,
    /// For a write: show what it would change, and make no plan. It needs no grant
    #[arg(long, global = true, value_name = "server", num_args = 0..=1, require_equals = true, default_missing_value = "server", value_parser = ["server"], hide_possible_values = true)]
    pub(crate) dry_run: Option<String>,
    /// For a write: void the plan if a target changes at all, even in status
    #[arg(long, global = true)]
    pub(crate) strict: bool,
}

impl Flags {
    pub(crate) fn max_bytes(&self) -> usize {
        self.max_bytes.unwrap_or(USUAL_BYTES) as usize
    }

    /// A tool call's flags, with the cluster, the grants and the defaults of its server.
    pub(crate) fn within(self, server: &Self) -> Self {
        Self {
            namespace: self.namespace.or(server.namespace.clone()),
            json: self.json || server.json,
            full: self.full || server.full,
            max_bytes: self.max_bytes.or(server.max_bytes),
            timeout: self.timeout.or(server.timeout),
            dry_run: self.dry_run,
            strict: self.strict,
            ..server.clone()
        }
    }

    /// The words that choose the cluster and narrow the grants.
    pub(crate) fn scope(&self) -> Vec<String> {
        let values = [
            ("kubeconfig", self.kubeconfig.as_ref().map(|file| file.display().to_string())),
            ("context", self.context.clone()),
            ("profile", self.profile.clone()),
            ("allow", self.allow.as_ref().map(|grants| grants.iter().join(","))),
        ];
        let given = values.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
        given.chain(self.read_only.then(|| "--read-only".to_owned())).collect()
    }
}

pub(crate) fn bounded_duration(text: &str) -> Result<Duration, &'static str> {
    Some(coracle_client::duration::positive(text)?)
        .filter(|duration| *duration <= LONGEST_TIME)
        .ok_or("the limit is 30m")
}
