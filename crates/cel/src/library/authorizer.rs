//! `authorizer.group('').resource('pods').check('get').allowed()`. Each method adds to a question, and the last asks it.

use std::sync::Arc;

use coracle_object::{Text, names};

use super::table::*;

/// Answers for the user whose request an expression is judging.
pub trait Authorizer: Sync {
    fn decide(&self, check: &Check) -> Decision;
}

/// May someone do this? What was not given is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Check {
    /// The namespace and name of a service account to ask about, in place of the request's user.
    pub service_account: Option<(Text, Text)>,
    pub verb: Text,
    /// Given if the question is about a path, and then the fields below are not.
    pub path: Option<Text>,
    pub group: Text,
    pub resource: Text,
    pub subresource: Text,
    pub namespace: Text,
    pub name: Text,
    /// As it was written. One that cannot be parsed is to be ignored, and so is the next.
    pub field_selector: Text,
    pub label_selector: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub allowed: bool,
    pub reason: Text,
    pub error: Option<Text>,
}

const AUTHORIZER: Sig = Sig::Is(Kind::Authorizer);
const PATH: Sig = Sig::Is(Kind::PathCheck);
const GROUP: Sig = Sig::Is(Kind::GroupCheck);
const RESOURCE: Sig = Sig::Is(Kind::ResourceCheck);
const DECISION: Sig = Sig::Is(Kind::Decision);
const NARROW: &[Signature] = &[(&[RESOURCE, TEXT], RESOURCE)];

pub(super) const FUNCTIONS: &[Function] = &[
    method("serviceAccount", &[(&[AUTHORIZER, TEXT, TEXT], AUTHORIZER)], Cost::Unit, service_account),
    method("path", &[(&[AUTHORIZER, TEXT], PATH)], Cost::Unit, path),
    method("group", &[(&[AUTHORIZER, TEXT], GROUP)], Cost::Unit, group),
    method("resource", &[(&[GROUP, TEXT], RESOURCE)], Cost::Unit, resource),
    method("subresource", NARROW, Cost::Unit, |call| narrow(call, |check| &mut check.subresource)),
    method("namespace", NARROW, Cost::Unit, |call| narrow(call, |check| &mut check.namespace)),
    method("name", NARROW, Cost::Unit, |call| narrow(call, |check| &mut check.name)),
    method("fieldSelector", NARROW, Cost::Selector, |call| narrow(call, |check| &mut check.field_selector)),
    method("labelSelector", NARROW, Cost::Selector, |call| narrow(call, |check| &mut check.label_selector)),
    method("check", &[(&[PATH, TEXT], DECISION), (&[RESOURCE, TEXT], DECISION)], Cost::Authorize, ask),
    method("allowed", &[(&[DECISION], BOOL)], Cost::Unit, |call| Ok(decision(call)?.allowed.into())),
    method("reason", &[(&[DECISION], TEXT)], Cost::Unit, |call| Ok(decision(call)?.reason.clone().into())),
    method("errored", &[(&[DECISION], BOOL)], Cost::Unit, |call| Ok(decision(call)?.error.is_some().into())),
    method("error", &[(&[DECISION], TEXT)], Cost::Unit, |call| {
        Ok(decision(call)?.error.clone().unwrap_or_default().into())
    }),
];

/// The question so far, which must be at this `stage`, and the text that the call adds.
fn open(call: &Call<'_>, stage: Kind) -> Outcome<(Check, Text)> {
    call.meter.exert(size_of::<Check>())?;
    match call.args {
        [Val::Check(kind, check), Val::Text(text), ..] if *kind == stage => Ok((Check::clone(check), text.clone())),
        _ => Err(EvalError::NO_OVERLOAD),
    }
}

fn filled(what: &str, text: Text) -> Outcome<Text> {
    if text.trim().is_empty() { Err(failed!("{what} must not be empty")) } else { Ok(text) }
}

fn service_account(call: &Call<'_>) -> Outcome {
    let ((check, namespace), name) = (open(call, Kind::Authorizer)?, call.text(2)?);
    names::dns_subdomain(name).map_err(|_| failed!("Invalid service account name"))?;
    names::dns_label(&namespace).map_err(|_| failed!("Invalid service account namespace"))?;
    Ok(Val::Check(Kind::Authorizer, Arc::new(Check { service_account: Some((namespace, name.into())), ..check })))
}

fn path(call: &Call<'_>) -> Outcome {
    let (check, path) = open(call, Kind::Authorizer)?;
    Ok(Val::Check(Kind::PathCheck, Arc::new(Check { path: Some(filled("path", path)?), ..check })))
}

fn group(call: &Call<'_>) -> Outcome {
    let (check, group) = open(call, Kind::Authorizer)?;
    Ok(Val::Check(Kind::GroupCheck, Arc::new(Check { group, ..check })))
}

fn resource(call: &Call<'_>) -> Outcome {
    let (check, resource) = open(call, Kind::GroupCheck)?;
    Ok(Val::Check(Kind::ResourceCheck, Arc::new(Check { resource: filled("resource", resource)?, ..check })))
}

fn narrow(call: &Call<'_>, field: fn(&mut Check) -> &mut Text) -> Outcome {
    let (mut check, text) = open(call, Kind::ResourceCheck)?;
    *field(&mut check) = text;
    Ok(Val::Check(Kind::ResourceCheck, Arc::new(check)))
}

fn ask(call: &Call<'_>) -> Outcome {
    let (check, verb) = open(call, Kind::ResourceCheck).or_else(|_| open(call, Kind::PathCheck))?;
    let authorizer = call.authorizer.ok_or(EvalError::NO_OVERLOAD)?;
    Ok(Val::Decision(Arc::new(authorizer.decide(&Check { verb, ..check }))))
}

fn decision<'a>(call: &Call<'a>) -> Outcome<&'a Decision> {
    Ok(argument!(call, 0, Decision))
}
