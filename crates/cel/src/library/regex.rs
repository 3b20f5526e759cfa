use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use coracle_object::Text;

use super::strings::limit;
use super::table::*;
use crate::Pattern;

const MATCHES: &[Signature] = &[(&[TEXT, TEXT], BOOL)];

pub(super) const FUNCTIONS: &[Function] = &[
    // Upstream prices only the method.
    global("matches", MATCHES, Cost::Unit, matches),
    method("matches", MATCHES, Cost::Matches, matches),
    method("find", &[(&[TEXT, TEXT], TEXT)], Cost::Find, find),
    method("findAll", &[(&[TEXT, TEXT], TEXTS), (&[TEXT, TEXT, INT], TEXTS)], Cost::Find, find_all),
];

/// The patterns that one evaluation has computed, so that a loop builds each only once.
#[derive(Default)]
pub(crate) struct Patterns(RefCell<HashMap<Text, Arc<Pattern>>>);

fn pattern(call: &Call<'_>) -> Outcome<Arc<Pattern>> {
    if let Some(Val::Pattern(literal)) = call.args.get(1) {
        return Ok(literal.clone());
    }
    let source = argument!(call, 1, Text);
    let mut known = call.patterns.0.borrow_mut();
    if let Some(pattern) = known.get(source) {
        return Ok(pattern.clone());
    }
    call.meter.exert(source.len().saturating_mul(1024))?;
    let pattern = Arc::new(Pattern::new(source).map_err(|flaw| failed!("{flaw}"))?);
    known.insert(source.clone(), pattern.clone());
    Ok(pattern)
}

fn matches(call: &Call<'_>) -> Outcome {
    let text = call.text(0)?;
    Ok(pattern(call)?.ready_for(text, call.meter)?.is_match(text).into())
}

fn find(call: &Call<'_>) -> Outcome {
    let text = call.text(0)?;
    call.write(pattern(call)?.ready_for(text, call.meter)?.find(text).map_or("", |found| found.as_str()))
}

fn find_all(call: &Call<'_>) -> Outcome {
    let (text, pattern) = (call.text(0)?, pattern(call)?);
    let mut all = Vec::new();
    for found in pattern.ready_for(text, call.meter)?.find_iter(text).take(limit(call, 2)?) {
        // Each search may read to the end before it settles for a short match.
        call.meter.scan(text.len() - found.end())?;
        all.push(call.write(found.as_str())?);
    }
    Ok(all.into())
}
