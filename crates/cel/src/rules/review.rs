//! What is wrong with the rules of a schema that is being written.

use coracle_object::{Problem, ProblemKind, Value};

use super::rule::{Compiled, Environments, REASONS, Rule};
use super::trail::Trail;
use super::{KEYWORD, field_path, shape_of};
use crate::Shape;
use crate::limits::{ESTIMATED_RULE_COST, ESTIMATED_SCHEMA_COST};
use crate::shape::REQUEST_BYTES;
use crate::shape::openapi::Node;

/// As many as a refusal lists.
const MAX_PROBLEMS: usize = 1000;
const MAX_BLAMED: usize = 4;

/// An `openAPIV3Schema`, and what is known of it apart from its rules.
pub struct Review<'a> {
    pub schema: &'a Value,
    /// Of the schema: `spec.validation.openAPIV3Schema`.
    pub path: &'a str,
    /// Whether it is structural and its defaults are valid. If not, only the form of its rules is checked.
    pub is_sound: bool,
    /// Its other problems. Rules at or above one are not compiled, since their errors would only be echoes.
    pub problems: &'a [Problem],
    /// Whether an update leaves it as it was. Then no single rule is refused for its cost.
    pub is_unchanged: bool,
}

impl Review<'_> {
    /// The problems of the rules, at upstream's paths.
    pub fn run(&self) -> Vec<Problem> {
        let mut known: Vec<&str> = self.problems.iter().map(|problem| problem.field.as_str()).collect();
        known.sort_unstable();
        let mut reviewer = Reviewer {
            review: self,
            known,
            malformed: Vec::new(),
            refused: Vec::new(),
            total_cost: 0,
            costliest: Vec::new(),
        };
        reviewer.visit(Site {
            node: Node(self.schema),
            trail: Trail::Start(self.path),
            shape: None,
            is_compiled: self.is_sound,
            instances: Some(1),
            unpaired_list: None,
        });
        reviewer.check_total();
        [reviewer.malformed, reviewer.refused].concat()
    }
}

#[derive(Clone, Copy)]
struct Site<'a> {
    node: Node<'a>,
    trail: Trail<'a>,
    shape: Option<&'a Shape>,
    is_compiled: bool,
    /// How many values one object can have here, if the lists and maps above are all bounded.
    instances: Option<u64>,
    /// The outermost list above whose items cannot be paired with their old selves.
    unpaired_list: Option<&'a Trail<'a>>,
}

struct Reviewer<'a> {
    review: &'a Review<'a>,
    /// The paths of the problems that were found before, in order.
    known: Vec<&'a str>,
    malformed: Vec<Problem>,
    refused: Vec<Problem>,
    total_cost: u64,
    /// The expressions that are to be blamed if the total is too high, the costliest first.
    costliest: Vec<(u64, String)>,
}

impl Reviewer<'_> {
    fn visit(&mut self, site: Site<'_>) {
        let is_resource = matches!(site.trail, Trail::Start(_)) || site.node.is_embedded_resource();
        let shape = site.is_compiled.then(|| shape_of(site.node, site.shape, is_resource)).flatten();
        let site = Site { shape: shape.as_ref(), ..site };
        let malformed = self.malformed.len();
        self.visit_children(site);
        self.visit_alternatives(site);

        let (rules, trail) = (site.node.list(KEYWORD), Trail::Field(&site.trail, KEYWORD));
        for (index, rule) in rules.iter().enumerate() {
            if self.has_enough() {
                return;
            }
            check_form(Node(rule), site.node, &Trail::Index(&trail, index), &mut self.malformed);
        }
        if !rules.is_empty()
            && site.is_compiled
            && self.malformed.len() == malformed
            && !self.has_known_problem(site.trail)
        {
            self.compile(site, rules, trail);
        }
    }

    fn visit_children(&mut self, site: Site<'_>) {
        let Site { node, trail, shape, .. } = site;
        let times = |keyword: &str| Some(site.instances?.saturating_mul(node.bound(keyword)?));
        let element = shape.and_then(Shape::element);
        if let Some(values) = node.child("additionalProperties") {
            let trail = Trail::Field(&trail, "additionalProperties");
            self.visit(Site { node: values, trail, shape: element, instances: times("maxProperties"), ..site });
        }
        let properties = Trail::Field(&trail, "properties");
        let instances =
            if node.0.get("additionalProperties").is_some() { times("maxProperties") } else { site.instances };
        for (name, property) in node.properties().iter() {
            let shape = shape.and_then(|shape| shape.field(name));
            self.visit(Site { node: Node(property), trail: Trail::Key(&properties, name), shape, instances, ..site });
        }
        if let Some(items) = node.child("items") {
            let unpaired_list = site.unpaired_list.or((node.text("x-kubernetes-list-type") != "map").then_some(&trail));
            let trail = Trail::Field(&trail, "items");
            self.visit(Site {
                node: items,
                trail,
                shape: element,
                instances: times("maxItems"),
                unpaired_list,
                ..site
            });
        }
    }

    /// A structural schema has no rules in these, but upstream checks their form all the same.
    fn visit_alternatives(&mut self, site: Site<'_>) {
        let inert = Site { shape: None, is_compiled: false, ..site };
        if let Some(node) = site.node.child("not") {
            self.visit(Site { node, trail: Trail::Field(&site.trail, "not"), ..inert });
        }
        for keyword in ["allOf", "oneOf", "anyOf"] {
            let trail = Trail::Field(&site.trail, keyword);
            for (index, node) in site.node.list(keyword).iter().enumerate() {
                self.visit(Site { node: Node(node), trail: Trail::Index(&trail, index), ..inert });
            }
        }
    }

    fn has_enough(&self) -> bool {
        self.malformed.len() + self.refused.len() >= MAX_PROBLEMS
    }

    fn has_known_problem(&self, trail: Trail<'_>) -> bool {
        if self.known.is_empty() {
            return false;
        }
        let within = format!("{trail}.");
        self.known
            .get(self.known.partition_point(|path| **path < *within))
            .is_some_and(|path| path.starts_with(&within))
    }

    fn compile(&mut self, site: Site<'_>, rules: &[Value], trail: Trail<'_>) {
        let Some(shape) = site.shape else {
            let problem = Problem::required(trail.to_string(), "rules need a schema that has a type");
            return self.refused.push(Problem { kind: ProblemKind::Internal, ..problem });
        };
        let environments = Environments::of(shape);
        let instances = site.instances.unwrap_or(REQUEST_BYTES / (shape.least_bytes() + 1));
        for (index, written) in rules.iter().enumerate() {
            if self.has_enough() {
                return;
            }
            let (rule, written) = (Rule::compile(Node(written), site.node, &environments), Node(written));
            let trail = Trail::Index(&trail, index);
            let field = |name: &str| Trail::Field(&trail, name).to_string();
            self.weigh(&rule.test, instances, "rule", &trail, written);
            if let Some(message) = &rule.message_expression {
                self.weigh(message, 1, "messageExpression", &trail, written);
            }
            match (rule.reads_old, site.unpaired_list, written.flag("optionalOldSelf")) {
                (true, Some(list), _) => {
                    let detail =
                        format!("oldSelf cannot be used on the uncorrelatable portion of the schema within {list}");
                    self.refused.push(Problem::invalid(field("rule"), written.text("rule"), detail));
                }
                (false, _, Some(flag)) => {
                    let detail = "may not be set if oldSelf is not used in rule";
                    self.refused.push(Problem::invalid(field("optionalOldSelf"), flag, detail));
                }
                _ => {}
            }
        }
    }

    fn weigh(&mut self, compiled: &Compiled, instances: u64, keyword: &str, trail: &Trail<'_>, rule: Node<'_>) {
        let field = || Trail::Field(trail, keyword).to_string();
        let cost = match compiled {
            Ok(program) => program.estimated_cost().saturating_mul(instances),
            Err(flaw) => return self.refused.push(Problem::invalid(field(), rule.text(keyword), &**flaw)),
        };
        if cost > ESTIMATED_RULE_COST && !self.review.is_unchanged {
            let detail = excess(&format!("estimated {keyword} cost"), cost, ESTIMATED_RULE_COST);
            self.refused.push(Problem::forbidden(field(), detail));
        }
        self.total_cost = self.total_cost.saturating_add(cost);
        let rank = self.costliest.partition_point(|(other, _)| *other >= cost);
        if cost >= ESTIMATED_SCHEMA_COST / 100 && rank < MAX_BLAMED {
            self.costliest.insert(rank, (cost, field()));
            self.costliest.truncate(MAX_BLAMED);
        }
    }

    fn check_total(&mut self) {
        if self.total_cost <= ESTIMATED_SCHEMA_COST {
            return;
        }
        let blame = "contributed to estimated rule cost total, which is over the limit";
        self.refused.extend(self.costliest.iter().map(|(_, field)| Problem::forbidden(field, blame)));
        let detail =
            excess("x-kubernetes-validations estimated rule cost total", self.total_cost, ESTIMATED_SCHEMA_COST);
        self.refused.push(Problem::forbidden(self.review.path, detail));
    }
}

fn excess(what: &str, cost: u64, limit: u64) -> String {
    let factor = match cost as f64 / limit as f64 {
        factor @ ..1.5 => format!("{factor:.6}x"),
        factor @ ..=100.0 => format!("{factor:.1}x"),
        _ => "more than 100x".to_owned(),
    };
    format!(
        "{what} exceeds budget by factor of {factor}: bound what it reads with maxItems, maxProperties and maxLength"
    )
}

fn check_form(rule: Node<'_>, schema: Node<'_>, trail: &Trail<'_>, problems: &mut Vec<Problem>) {
    let field = |name: &str| Trail::Field(trail, name).to_string();
    let invalid = |name: &str, detail: &str| Problem::invalid(field(name), rule.text(name), detail);
    let is_blank = |name: &str| !rule.text(name).is_empty() && rule.text(name).trim().is_empty();
    let has_break = |text: &str| text.contains(['\n', '\r']);

    let (source, message) = (rule.text("rule").trim(), rule.text("message").trim());
    if source.is_empty() {
        problems.push(Problem::required(field("rule"), "rule is not specified"));
    } else if is_blank("message") {
        problems.push(invalid("message", "must not be blank"));
    } else if has_break(message) {
        problems.push(invalid("message", "must not contain line breaks"));
    } else if has_break(source) && message.is_empty() {
        problems.push(Problem::required(field("message"), "a rule that has line breaks needs a message"));
    }
    if is_blank("messageExpression") {
        problems.push(Problem::required(field("messageExpression"), "must not be blank"));
    }
    let reasons = REASONS.map(ProblemKind::cause);
    if let Some(reason) = rule.0.get("reason").and_then(Value::as_str).filter(|reason| !reasons.contains(reason)) {
        problems.push(Problem::unsupported(field("reason"), reason, &reasons));
    }
    let path = rule.text("fieldPath");
    let flaws = [
        (is_blank("fieldPath"), "must not be blank"),
        (has_break(path), "must not contain line breaks"),
        (field_path::resolve(path, schema).is_none(), "must be a valid path to a field below this one"),
    ];
    problems.extend(flaws.into_iter().filter(|(applies, _)| *applies).map(|(_, flaw)| invalid("fieldPath", flaw)));
}
