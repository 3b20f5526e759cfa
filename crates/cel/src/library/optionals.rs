use super::table::*;
use crate::value::{Lens, List, Map};

const WRAP: &[Signature] = &[(&[A], OPTIONAL)];
const UNWRAP: &[Signature] = &[(&[Sig::List(&OPTIONAL)], LIST)];

pub(super) const FUNCTIONS: &[Function] = &[
    global("optional.none", &[(&[], OPTIONAL)], Cost::Unit, |_| Ok(Val::NONE)),
    global("optional.of", WRAP, Cost::Unit, |call| Ok(call.args.first().cloned().into())),
    global("optional.ofNonZeroValue", WRAP, Cost::Unit, |call| {
        Ok(call.args.iter().find(|it| !is_zero(it)).cloned().into())
    }),
    method("hasValue", &[(&[OPTIONAL], BOOL)], Cost::Unit, |call| Ok(argument!(call, 0, Optional).is_some().into())),
    method("value", &[(&[OPTIONAL], A)], Cost::Unit, value),
    fallback("or", &[(&[OPTIONAL, OPTIONAL], OPTIONAL)], false),
    fallback("orValue", &[(&[OPTIONAL, A], A)], true),
    method("first", &[(&[LIST], OPTIONAL)], Cost::Unit, |call| {
        Ok(call.list(0)?.items(call.meter).next().transpose()?.into())
    }),
    method("last", &[(&[LIST], OPTIONAL)], Cost::Unit, last),
    global("optional.unwrap", UNWRAP, Cost::Unit, present),
    method("unwrapOpt", UNWRAP, Cost::Unit, present),
];

const fn fallback(name: &'static str, signatures: &'static [Signature], opens: bool) -> Function {
    Function { name, is_method: true, signatures, cost: Cost::Unit, body: Body::Fallback { opens } }
}

fn is_zero(value: &Val) -> bool {
    match value {
        Val::Null | Val::Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Duration(0) => true,
        Val::Double(number) => *number == 0.0,
        Val::Timestamp(moment) => moment.is_earliest(),
        // Upstream never finds a list or a map from a schema to be zero.
        Val::List(List::Stored(_, Lens::Shaped(_))) | Val::Map(Map::Stored(_, Lens::Shaped(_))) => false,
        Val::Text(_) | Val::Bytes(_) | Val::List(_) | Val::Map(_) => value.size() == 0,
        _ => false,
    }
}

fn value(call: &Call<'_>) -> Outcome {
    argument!(call, 0, Optional).as_deref().cloned().ok_or_else(|| failed!("optional.none() dereference"))
}

fn last(call: &Call<'_>) -> Outcome {
    Ok(call.list(0)?.items(call.meter).next_back().transpose()?.into())
}

fn present(call: &Call<'_>) -> Outcome {
    let mut values = Vec::new();
    for item in call.list(0)?.items(call.meter) {
        let Val::Optional(content) = item? else { return Err(EvalError::NO_OVERLOAD) };
        values.extend(content.as_deref().cloned());
    }
    Ok(values.into())
}
