//! An expression that compiles gives the type that was inferred, and one result however it is wrapped or funded.

use std::sync::LazyLock;

use coracle_cel::{Bindings, Budget, Environment, EvalError, Kind, Program, Shape};
use coracle_object::{Value, json};

const BUDGET: u64 = 20_000;

static SHAPE: LazyLock<Shape> = LazyLock::new(|| {
    let item = Shape::record([("name", Shape::TEXT), ("n", Shape::Int)]);
    let scalars = [("n", Shape::Int), ("x", Shape::Double), ("s", Shape::TEXT), ("t", Shape::DateTime)];
    Shape::record(scalars.into_iter().chain([("l", Shape::list(item)), ("m", Shape::map(Shape::TEXT))]))
});
static OBJECT: LazyLock<Value> = LazyLock::new(|| {
    let text = r#"{"n":3,"x":1.5,"s":"aé","t":"2025-01-02T03:04:05Z","l":[{"name":"a","n":1},{}],"m":{"k":"v"}}"#;
    json::parse(text.as_bytes()).unwrap()
});

pub fn fuzz(source: &str) {
    let environment = Environment::new().with_bind().with("self", SHAPE.clone()).with("object", Shape::DYN);
    let Ok(program) = environment.compile(source) else { return };
    let (result, cost) = run(&program, BUDGET);
    if let Ok(value) = &result {
        assert_is_of_kind(value, program.returns());
    }
    if result == Err(EvalError::OverBudget) {
        return;
    }
    assert_agree(&run(&program, BUDGET).0, &result);
    if cost > 0 {
        assert_eq!(run(&program, cost - 1).0, Err(EvalError::OverBudget), "it was paid for with less than it costs");
    }
    for (before, after) in [("(", ")"), ("[", "][0]"), ("dyn(", ")"), ("cel.bind(bound, ", ", bound)")] {
        match environment.compile(&format!("{before}{source}\n{after}")) {
            Ok(wrapped) => assert_agree(&run(&wrapped, 2 * BUDGET).0, &result),
            Err(error) => assert!(error.to_string().contains("deep"), "within {before}{after}: {error}"),
        }
    }
}

/// The result, and what it cost.
fn run(program: &Program, funds: u64) -> (Result<Value, EvalError>, u64) {
    let bindings = Bindings::new().with_shaped("self", &OBJECT, &SHAPE).with("object", &OBJECT);
    let mut budget = Budget::new(funds);
    (program.eval(&bindings, &mut budget), funds - budget.remaining())
}

/// As text, in which NaN equals itself.
fn assert_agree(a: &Result<Value, EvalError>, b: &Result<Value, EvalError>) {
    assert_eq!(format!("{a:?}"), format!("{b:?}"));
}

fn assert_is_of_kind(value: &Value, inferred: Kind) {
    let fits = match inferred {
        Kind::Bool => matches!(value, Value::Bool(_)),
        Kind::Int => matches!(value, Value::Int(_)),
        Kind::Double => matches!(value, Value::Float(_)),
        Kind::Text => matches!(value, Value::Text(_)),
        _ => true,
    };
    assert!(fits, "{value} is not of the type that was inferred");
}
