//! A selector means the same once it is printed, and a comma means "and".

use coracle_object::selector::{FieldSelector, FieldTerm, LabelSelector, MAX_TERMS};

pub fn fuzz(text: &str) {
    if let Ok(selector) = text.parse::<LabelSelector>() {
        check_labels(text, &selector);
    }
    if let Ok(selector) = text.parse::<FieldSelector>() {
        let printed: Vec<_> = selector.terms.iter().map(print).collect();
        assert_eq!(printed.join(",").parse().as_ref(), Ok(&selector), "{printed:?}");
    }
}

fn check_labels(text: &str, selector: &LabelSelector) {
    assert_eq!(selector.to_string().parse().as_ref(), Ok(selector));
    assert_eq!(text.replace(',', " , ").parse().as_ref(), Ok(selector));
    for requirement in selector.requirements() {
        if let Some(allowed) = requirement.allowed_values() {
            assert!(allowed.iter().all(|value| requirement.matches(Some(value))));
            assert!(!requirement.matches(None) && !requirement.matches(Some("no label has spaces")));
        }
    }
    if (1..MAX_TERMS).contains(&selector.requirements().len()) {
        let narrower: LabelSelector = format!("{text},a>5").parse().unwrap();
        for label in [None, Some(""), Some("5"), Some("6")] {
            assert_eq!(narrower.matches(|_| label), selector.matches(|_| label) && label == Some("6"));
        }
    }
}

fn print(term: &FieldTerm) -> String {
    let value = term.value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    format!("{}{}{value}", term.field, if term.negated { "!=" } else { "==" })
}
