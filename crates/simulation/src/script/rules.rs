//! The rules file, for pods whose annotations are not the user's to write.

use std::sync::Arc;

use coracle_object::selector::LabelSelector;
use coracle_object::{Value, names, yaml};
use coracle_store::Header;
use regex::Regex;

use super::{PREFIX, Script};

const MOST_RULES: usize = 1000;
const MOST_PATTERN_BYTES: usize = 512;

#[derive(Debug, Default)]
pub struct Rules(Vec<Rule>);

#[derive(Debug, Default)]
struct Rule {
    selector: LabelSelector,
    image: Option<Regex>,
    script: Arc<Script>,
}

impl Rules {
    /// Takes a YAML list of rules. An error says where the fault is.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut rules = Vec::new();
        for document in yaml::documents(text).with_lines() {
            let document = document.map_err(|error| error.to_string())?;
            if let Some(repeat) = document.oddities.notes().first() {
                return Err(format!("line {} or after: {repeat}", document.line));
            }
            if document.value.as_list().is_none() && !document.value.is_null() {
                return Err(format!("line {}: expected a list of rules, each beginning with -", document.line));
            }
            for (index, rule) in document.value.as_list().unwrap_or_default().iter().enumerate() {
                let line = document.lines.get(&format!("[{index}]")).unwrap_or(&document.line);
                if rules.len() == MOST_RULES {
                    return Err(format!("line {line}: there may be at most {MOST_RULES} rules"));
                }
                rules.push(Rule::parse(rule).map_err(|why| format!("the rule at line {line}: {why}"))?);
            }
        }
        if rules.is_empty() { Err("line 1: it holds no rule".into()) } else { Ok(Self(rules)) }
    }

    pub(super) fn picking<'a>(
        &self,
        pod: &Header,
        images: impl Iterator<Item = &'a str> + Clone,
    ) -> impl Iterator<Item = &Arc<Script>> {
        let picks = move |rule: &&Rule| {
            rule.selector.matches(|key| pod.label(key))
                && rule.image.as_ref().is_none_or(|pattern| images.clone().any(|image| pattern.is_match(image)))
        };
        self.0.iter().filter(picks).map(|rule| &rule.script)
    }
}

impl Rule {
    fn parse(fields: &Value) -> Result<Self, String> {
        let fields = fields.as_map().ok_or_else(|| format!("expected a map, found {}", fields.sort()))?;
        let (mut rule, mut script) = (Self::default(), Script::default());
        for (key, value) in fields.iter() {
            let key = key.strip_prefix(PREFIX).unwrap_or(key);
            // YAML would turn `logs: no` into `false`.
            let is_prose = matches!(key.split('.').next(), Some("selector" | "image" | "logs"));
            let text = match value {
                Value::Text(text) => text.to_string(),
                Value::Bool(_) | Value::Int(_) | Value::Float(_) if !is_prose => value.to_string(),
                _ => return Err(format!("{key} must be text in quotes, not {}", value.sort())),
            };
            match key {
                "selector" => rule.selector = text.parse().map_err(|why| format!("selector: {why}"))?,
                "image" => rule.image = Some(image_pattern(text.trim())?),
                _ => script.set(key, &text, |_| true).map_err(|why| format!("{key} {why}"))?,
            }
        }
        if script == Script::default() {
            return Err("it has no setting, such as run-for or ready".into());
        }
        Ok(Self { script: Arc::new(script), ..rule })
    }
}

/// `*` stands for any text, and a tag or digest may be left out.
fn image_pattern(pattern: &str) -> Result<Regex, String> {
    if !(1..=MOST_PATTERN_BYTES).contains(&pattern.len()) {
        return Err(format!("image must have 1 to {MOST_PATTERN_BYTES} bytes"));
    }
    // No registry has such an image, so the rule would pick nothing and say nothing.
    let name = pattern.rsplit('/').next().and_then(|last| last.split([':', '@']).next()).unwrap_or_default();
    let is_name = name.contains('*') || names::is_word(name, |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'), b"._-");
    if !is_name || !pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/:@*[]".contains(&byte)) {
        return Err(format!("image must be a name in lower case, such as postgres or quay.io/team/*, not {pattern:?}"));
    }
    let literal = Vec::from_iter(pattern.split('*').map(regex::escape)).join(".*");
    Regex::new(&format!("^{literal}(:[^/@]*)?(@.*)?$")).map_err(|why| format!("image: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_picked_whatever_its_tag_unless_one_is_given() {
        for (pattern, image, expected) in [
            ("postgres", "postgres:16@sha256:ab", true),
            ("postgres", "postgres-exporter", false),
            ("postgres:15", "postgres:16", false),
            ("*/operator", "quay.io/a/operator:v1", true),
            ("a.io/*", "axio/b", false),
            ("localhost", "localhost:5000/b", false),
        ] {
            assert_eq!(image_pattern(pattern).unwrap().is_match(image), expected, "{pattern} {image}");
        }
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let text = "- selector: a=b\n  exit-code: 3\n  cpu: 0.5\n  logs: |\n    één\n---\n- coracle.sim/ready: no\n";
        for saved in [text.to_owned(), text.replace('\n', "\r\n")] {
            let rules = Rules::parse(&saved).unwrap().0;
            let [first, second] = [0, 1].map(|index| &rules[index].script.general);
            assert_eq!(
                (first.exit_code, first.cpu, first.logs.as_deref()),
                (Some(3), "500m".parse().ok(), Some("één\n"))
            );
            assert_eq!(second.ready_after, Some(crate::script::FOREVER));
        }
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (text, expected) in [
            ("- ready: true\n- image: a\n  run-for: 5", "the rule at line 2: run-for must be a duration"),
            ("- image: a", "the rule at line 1: it has no setting"),
            ("# empty", "it holds no rule"),
            ("- {image: Postgres, ready: true}", "in lower case"),
            ("- {image: 'a, b', ready: true}", "in lower case"),
            ("- {image: quay.io/team/, ready: true}", "in lower case"),
            ("- logs: no", "logs must be text in quotes"),
            ("- {selector: 'a in', ready: true}", "selector: "),
            ("- {cpu: 1, cpu: 2}", "duplicate field"),
            ("ready: true", "line 1: expected a list"),
        ] {
            let complaint = Rules::parse(text).unwrap_err();
            assert!(complaint.contains(expected), "{complaint}");
        }
    }
}
