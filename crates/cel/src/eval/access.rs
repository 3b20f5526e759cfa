//! Fields, keys and indexes.

use coracle_object::Text;

use super::{Evaluator, evaluate};
use crate::meter::{EvalError, Outcome, failed};
use crate::program::{Access, Node};
use crate::value::{Key, Val};

impl Evaluator<'_> {
    pub(super) fn select(&mut self, operand: &Node, field: &Text, access: Access) -> Outcome {
        let holder = self.eval(operand)?;
        self.access(&holder, &Val::Text(field.clone()), access)
    }

    pub(super) fn index(&mut self, operand: &Node, index: &Node, access: Access) -> Outcome {
        let holder = self.eval(operand)?;
        let key = self.eval(index)?;
        self.access(&holder, &key, access)
    }

    fn access(&self, holder: &Val, key: &Val, access: Access) -> Outcome {
        self.meter.charge((access != Access::Presence).into())?;
        let (found, is_chained) = match holder {
            Val::Optional(Some(content)) => (self.find(content, key), true),
            Val::Optional(None) => (Ok(None), true),
            _ => (self.find(holder, key), false),
        };
        match access {
            Access::Presence => found.map(|found| found.is_some().into()),
            Access::Value if !is_chained => found?.ok_or_else(|| missing(holder, key)),
            _ => found.map(Val::from),
        }
    }

    fn find(&self, holder: &Val, key: &Val) -> Outcome<Option<Val>> {
        match (holder, key) {
            (Val::Map(map), _) => Ok(map.get(key, self.meter)?.or_else(|| map.fallback())),
            (Val::List(list), _) => {
                let Some(Key::Whole(index)) = Key::of(key) else { return Err(unsupported_index(key)) };
                let index = usize::try_from(index).ok().filter(|index| *index < list.len());
                index.map(|index| list.get(index, self.meter)).transpose()
            }
            (Val::Variables, Val::Text(name)) => self.lazy(name).transpose(),
            _ => Ok(None),
        }
    }

    fn lazy(&self, name: &str) -> Option<Outcome> {
        let (environment, values) = self.bindings.lazy.as_ref()?;
        let definition = environment.lazy.get(name)?;
        let kept = &values[definition.slot];
        if let Some(outcome) = kept.get() {
            return Some(outcome.clone());
        }
        // The frames between two expressions count as a level.
        let outcome = match &definition.program {
            Ok(program) => evaluate(&program.root, self.bindings, self.meter.sibling(), self.depth + 1),
            Err(flaw) => Err(failed!("compilation failed: {flaw}")),
        };
        Some(match outcome {
            Err(EvalError::OverBudget) => outcome,
            _ => kept.get_or_init(|| outcome.map_err(|flaw| blame(name, &flaw))).clone(),
        })
    }
}

fn blame(variable: &str, flaw: &EvalError) -> EvalError {
    failed!("composited variable \"{variable:.200}\" fails to evaluate: {:.2000}", flaw.to_string())
}

fn unsupported_index(key: &Val) -> EvalError {
    failed!("unsupported index of type '{}' in a list", key.kind().name())
}

fn missing(holder: &Val, key: &Val) -> EvalError {
    let shown = match (key, Key::of(key)) {
        (Val::Text(text), _) => text.clone(),
        (_, Some(Key::Whole(number))) => coracle_object::text!("{number}"),
        _ => key.kind().name().into(),
    };
    if let Val::List(_) = holder {
        failed!("index out of bounds: {shown}")
    } else {
        failed!("no such key: {shown:.200}")
    }
}
