//! What webhooks' match conditions and admission policies need.

use std::sync::Mutex;

use coracle_cel::limits::REQUEST_COST;
use coracle_cel::{Authorizer, Bindings, Budget, Check, Decision, Environment, EvalError, Kind, Program, Shape};
use coracle_object::schema::{Absence, Field, Link, Record};
use coracle_object::{Schema, Value};

use crate::parse;

fn run(environment: &Environment, source: &str, bindings: &Bindings<'_>) -> Result<Value, EvalError> {
    environment.compile(source).unwrap().eval(bindings, &mut Budget::new(REQUEST_COST))
}

fn widget() -> Schema {
    let fields = vec![
        Field { absence: Absence::ZeroPrinted, ..Field::new("count", Schema::Int32) },
        Field::new("namespace", Schema::Text),
        Field::new("paused", Schema::Bool),
    ];
    Schema::Record(Link::Shared(Record::new("Widget", Link::Shared(fields.into())).into()))
}

#[test]
fn what_is_compiled_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Program, Environment, Bindings<'_>, coracle_cel::Rules)>();
}

#[test]
fn an_object_is_seen_as_the_json_that_it_prints() {
    let (environment, object) = (Environment::new().with("object", Shape::DYN), parse("{namespace: a, paused: false}"));
    let bindings = Bindings::new().with_object("object", &object, &widget());
    assert_eq!(run(&environment, "object == {'count': dyn(0), 'namespace': dyn('a')}", &bindings), Ok(true.into()));
    assert_eq!(run(&environment, "has(object.paused)", &bindings), Ok(false.into()));
}

#[test]
fn a_built_in_schema_gives_types_to_check() {
    let environment = Environment::new().with("object", Shape::from_schema(&widget()).unwrap());
    assert_eq!(environment.compile("object.namespace").unwrap().returns(), Kind::Text);
    let flaw = environment.compile("object.cuont > 1").err().unwrap();
    assert_eq!(flaw.to_string(), "ERROR: <input>:1:7: undefined field 'cuont'");
}

#[derive(Default)]
struct Recorder(Mutex<Vec<Check>>);

impl Authorizer for Recorder {
    fn decide(&self, check: &Check) -> Decision {
        self.0.lock().unwrap().push(check.clone());
        Decision { allowed: check.verb == "get", reason: "because".into(), error: None }
    }
}

#[test]
fn the_authorizer_is_asked_what_the_expression_spells_out() {
    let (environment, recorder) = (Environment::new().with_authorizer(), Recorder::default());
    let pods = Check { resource: "pods".into(), ..Check::default() };
    let bindings = Bindings::new().with_authorizer(&recorder, pods.clone());
    for source in [
        "authorizer.requestResource.subresource('log').labelSelector('a=b').check('get').allowed()",
        "authorizer.serviceAccount('ns', 'sa').path('/healthz').check('post').reason() == 'because'",
        "!authorizer.group('').resource('pods').namespace('ns').name('n').check('delete').allowed()",
    ] {
        assert_eq!(run(&environment, source, &bindings), Ok(true.into()), "{source}");
    }
    let account = Some(("ns".into(), "sa".into()));
    let asked = [
        Check { verb: "get".into(), subresource: "log".into(), label_selector: "a=b".into(), ..pods.clone() },
        Check { verb: "post".into(), service_account: account, path: Some("/healthz".into()), ..Check::default() },
        Check { verb: "delete".into(), namespace: "ns".into(), name: "n".into(), ..pods },
    ];
    assert_eq!(*recorder.0.lock().unwrap(), asked);

    let thrice = "[1, 2, 3].all(n, authorizer.path('/').check('get').allowed())";
    assert_eq!(run(&environment, thrice, &bindings), Err(EvalError::TooCostly));
    assert!(environment.without_authorizer().compile(thrice).is_err());
}

#[test]
fn a_variable_is_evaluated_once_and_only_if_it_is_used() {
    let (mut environment, recorder) = (Environment::new().with_authorizer().with_variables(), Recorder::default());
    environment.define("may", "authorizer.path('/').check('get').allowed()").unwrap();
    environment.define("both", "[variables.may, variables.may]").unwrap();
    environment.define("broken", "1 / 0").unwrap();
    assert!(environment.define("early", "variables.late").is_err());
    assert_eq!(environment.compile("variables.both[0]").unwrap().returns(), Kind::Bool);

    let bindings = Bindings::new().with_authorizer(&recorder, Check::default()).with_variables(&environment);
    let (program, mut budget) = (environment.compile("variables.both[1]").unwrap(), Budget::new(400_000));
    assert_eq!(program.eval(&bindings, &mut budget), Ok(true.into()));
    assert_eq!(program.eval(&bindings, &mut budget), Ok(true.into()));
    assert_eq!((recorder.0.lock().unwrap().len(), budget.remaining() / 1000), (1, 49));
    let flaw = run(&environment, "variables.broken", &bindings).unwrap_err();
    assert_eq!(flaw.to_string(), "composited variable \"broken\" fails to evaluate: division by zero");
}

#[test]
fn expressions_share_a_budget() {
    let program = Environment::new().compile("[1, 2, 3].all(n, n > 0) || true").unwrap();
    let mut budget = Budget::new(20);
    assert_eq!(program.eval(&Bindings::new(), &mut budget), Ok(true.into()));
    assert_eq!(program.eval(&Bindings::new(), &mut budget), Err(EvalError::OverBudget));
}
