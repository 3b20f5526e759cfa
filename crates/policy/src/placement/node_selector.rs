use std::collections::BTreeSet;

use coracle_api::core::v1::{self, NodeSelectorRequirement, NodeSelectorTerm};
use coracle_object::Text;
use coracle_object::selector::{LabelSelector, Operator, Requirement};

use super::Site;

/// Matches a node that any one of its terms matches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeSelector(Vec<NodeTerm>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    labels: LabelSelector,
    /// Each name, and whether the node must have it or must not.
    names: Vec<(Text, bool)>,
}

impl NodeSelector {
    pub fn of(selector: v1::NodeSelector<'_>) -> Self {
        Self(selector.node_selector_terms().iter().filter_map(NodeTerm::of).collect())
    }

    pub fn matches(&self, site: &Site) -> bool {
        self.0.iter().any(|term| term.matches(site))
    }

    /// The only nodes that can match, if every term names one, as those of a DaemonSet's pods do.
    pub fn named_nodes(&self) -> Option<BTreeSet<&str>> {
        let names = self.0.iter().map(|term| term.names.iter().find(|(_, is_wanted)| *is_wanted));
        let names: BTreeSet<_> = names.map(|name| Some(name?.0.as_str())).collect::<Option<_>>()?;
        (!names.is_empty()).then_some(names)
    }
}

impl NodeTerm {
    /// `None` for a term that is empty or malformed, which matches nothing.
    pub fn of(term: NodeSelectorTerm<'_>) -> Option<Self> {
        let labels: LabelSelector = term.match_expressions().iter().map(requirement).collect::<Option<_>>()?;
        let name = |field: NodeSelectorRequirement<'_>| {
            Some((field.values().texts().next()?.into(), field.operator() == "In"))
        };
        let names: Vec<_> = term.match_fields().iter().map(name).collect::<Option<_>>()?;
        (!labels.is_empty() || !names.is_empty()).then_some(Self { labels, names })
    }

    pub fn matches(&self, site: &Site) -> bool {
        self.names.iter().all(|(name, is_wanted)| (*name == site.name) == *is_wanted)
            && self.labels.matches_map(&site.labels)
    }
}

fn requirement(expression: NodeSelectorRequirement<'_>) -> Option<Requirement> {
    let operator = match *expression.operator() {
        "Gt" => Operator::GreaterThan,
        "Lt" => Operator::LessThan,
        other => Operator::named(other).ok()?,
    };
    Requirement::new(&expression.key(), operator, expression.values().texts().map(Text::new).collect()).ok()
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::{NodeDraft, NodeSelectorDraft};

    use super::*;

    #[test]
    fn any_term_may_match_and_all_of_it_must() {
        let site = Site::of(NodeDraft::from_yaml("metadata: {name: a, labels: {cores: '8'}}").unwrap().view());
        let named =
            |operator, name| format!("matchFields: [{{key: metadata.name, operator: {operator}, values: [{name}]}}]");
        let cores =
            |operator, value| format!("matchExpressions: [{{key: cores, operator: {operator}, values: ['{value}']}}]");
        for (terms, matches, names) in [
            ("{}".to_owned(), false, None),
            (format!("{{{}}}", cores("Gt", "4")), true, None),
            (format!("{{{}}}", cores("Lt", "4")), false, None),
            (format!("{{{}}}, {{{}}}", cores("Gt", "many"), cores("In", "8")), true, None),
            (format!("{{{}}}", named("NotIn", "b")), true, None),
            (format!("{{{}, {}}}", named("In", "a"), cores("NotIn", "8")), false, Some(vec!["a"])),
            (format!("{{{}}}, {{{}}}", named("In", "b"), named("In", "a")), true, Some(vec!["a", "b"])),
            (format!("{{{}}}, {{{}}}", named("In", "b"), cores("In", "8")), true, None),
        ] {
            let selector = NodeSelectorDraft::from_yaml(&format!("nodeSelectorTerms: [{terms}]")).unwrap();
            let selector = NodeSelector::of(selector.view());
            assert_eq!(
                (selector.matches(&site), selector.named_nodes().map(Vec::from_iter)),
                (matches, names),
                "{terms}"
            );
        }
    }
}
