//! The Pod Security Standards, and the labels by which a namespace holds its pods to them.

mod controls;

use std::fmt;

use coracle_api::core::v1::PodTemplateSpec;
use coracle_object::Problem;

pub use self::controls::Violation;

const PREFIX: &str = "pod-security.kubernetes.io/";

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Privileged,
    Baseline,
    Restricted,
}

impl Level {
    const ALL: [Self; 3] = [Self::Privileged, Self::Baseline, Self::Restricted];

    fn name(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }
}

/// A level as one release of Kubernetes defined it. It prints as `baseline:v1.30`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standard {
    pub level: Level,
    /// The 30 of `v1.30`, or `None` for the latest.
    pub release: Option<i64>,
}

impl Standard {
    /// A pod can be cast to a template.
    pub fn violations(self, pod: PodTemplateSpec<'_>) -> Vec<Violation> {
        controls::violations(pod, self.level, self.release.unwrap_or(i64::MAX))
    }

    /// Whether it may refuse a pod that `other` allows.
    pub fn may_refuse_more_than(self, other: Self) -> bool {
        self.level != Level::Privileged && (self.level > other.level || self.release != other.release)
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.release {
            Some(release) => write!(f, "{}:v1.{release}", self.level.name()),
            None => write!(f, "{}:latest", self.level.name()),
        }
    }
}

/// What a namespace's labels ask.
#[derive(Debug)]
pub struct Policy {
    pub enforce: Standard,
    pub audit: Standard,
    pub warn: Standard,
    /// A label that cannot be read enforces the most, and audits and warns of nothing.
    pub problems: Vec<Problem>,
}

impl Policy {
    pub fn of<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let labels: Vec<_> = labels.filter_map(|(key, value)| Some((key.strip_prefix(PREFIX)?, value))).collect();
        let mut problems = Vec::new();
        let [enforce, audit, warn] = ["enforce", "audit", "warn"].map(|mode| Mode::read(mode, &labels, &mut problems));
        let enforced = Standard {
            level: enforce.level.map_or(Level::Privileged, |level| level.unwrap_or(Level::Restricted)),
            release: enforce.release.flatten(),
        };
        // Unless told otherwise, workloads are warned of the pods that they will fail to make.
        let warned = match (warn.level, enforce.level) {
            (None, Some(Some(level))) => Standard { level, release: warn.release.unwrap_or(enforced.release) },
            _ => warn.advised(),
        };
        Self { enforce: enforced, audit: audit.advised(), warn: warned, problems }
    }
}

/// The two labels of one mode. Each is `None` if it is absent.
struct Mode {
    /// `Some(None)` if it cannot be read.
    level: Option<Option<Level>>,
    /// `Some(None)` if it is the latest, or cannot be read.
    release: Option<Option<i64>>,
}

impl Mode {
    fn advised(&self) -> Standard {
        Standard { level: self.level.flatten().unwrap_or(Level::Privileged), release: self.release.flatten() }
    }

    fn read(mode: &str, labels: &[(&str, &str)], problems: &mut Vec<Problem>) -> Self {
        let mut read = Self { level: None, release: None };
        for (key, value) in labels {
            let mut refuse =
                |why| problems.push(Problem::invalid(format!("metadata.labels[{PREFIX}{key}]"), *value, why));
            match key.strip_prefix(mode) {
                Some("") => {
                    read.level = Some(Level::ALL.into_iter().find(|level| level.name() == *value));
                    if read.level == Some(None) {
                        refuse("must be one of privileged, baseline, restricted");
                    }
                }
                Some("-version") => {
                    read.release = Some(parse_release(value));
                    if read.release == Some(None) && *value != "latest" {
                        refuse(r#"must be "latest" or a release such as "v1.34""#);
                    }
                }
                _ => {}
            }
        }
        read
    }
}

fn parse_release(text: &str) -> Option<i64> {
    let digits = text.strip_prefix("v1.")?;
    digits.parse().ok().filter(|release: &i64| *release >= 0 && release.to_string() == digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_follow_what_is_enforced_and_a_bad_label_fails_closed() {
        for (labels, want) in [
            ("", "privileged:latest privileged:latest 0"),
            ("enforce=baseline enforce-version=v1.0", "baseline:v1.0 baseline:v1.0 0"),
            ("enforce=baseline enforce-version=v1.9 warn-version=latest", "baseline:v1.9 baseline:latest 0"),
            ("enforce=baseline warn=privileged other=x", "baseline:latest privileged:latest 0"),
            ("enforce=x", "restricted:latest privileged:latest 1"),
            ("warn=x audit= audit-version=v1.01 enforce-version=v2.0", "privileged:latest privileged:latest 4"),
        ] {
            let keyed: Vec<_> = labels.split_whitespace().map(|label| format!("{PREFIX}{label}")).collect();
            let Policy { enforce, warn, problems, .. } =
                Policy::of(keyed.iter().filter_map(|label| label.split_once('=')));
            assert_eq!(format!("{enforce} {warn} {}", problems.len()), want, "for {labels}");
        }
    }
}
