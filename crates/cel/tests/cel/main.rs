#![cfg(test)]

mod admission;
mod hostile;
mod language;
mod libraries;
mod review;
mod rules;

use coracle_cel::limits::REQUEST_COST;
use coracle_cel::{Bindings, Budget, Environment};
use coracle_object::{Oddities, Value, yaml};

fn parse(text: &str) -> Value {
    yaml::parse(text.as_bytes(), &mut Oddities::default()).unwrap()
}

fn eval(source: &str) -> Result<Value, String> {
    let program = Environment::new().with_bind().compile(source).map_err(|flaw| format!("compiling: {flaw}"))?;
    program.eval(&Bindings::new(), &mut Budget::new(REQUEST_COST)).map_err(|flaw| format!("running: {flaw}"))
}

/// Each line is an expression that is true.
#[track_caller]
fn all_hold(lines: &str) {
    let results = lines.trim().lines().map(|line| (line.trim(), eval(line)));
    let wrong: Vec<_> = results.filter(|(_, result)| *result != Ok(true.into())).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Each line is an expression, ` => `, and a part of the error that it has at this stage.
#[track_caller]
fn all_fail(stage: &str, lines: &str) {
    for line in lines.trim().lines() {
        let (source, wanted) = line.trim().split_once(" => ").unwrap();
        let error = eval(source).expect_err(source);
        assert!(error.starts_with(stage) && error.contains(wanted), "{source}: {error}");
    }
}
