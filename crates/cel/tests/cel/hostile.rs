//! No expression, schema or pattern may panic, overflow the stack or outrun its budget.

use coracle_cel::limits::{EXPRESSION_COST, MAX_LENGTH, MAX_NESTING, REQUEST_COST};
use coracle_cel::{Bindings, Budget, Environment, EvalError, Pattern, Review, Rules, Shape};
use coracle_object::{MAX_DEPTH, Map, Value, map};
use fastrand::Rng;

use crate::{eval, parse};

/// A worker has 2 MiB. This leaves a quarter of that to whatever calls us.
fn on_a_workers_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(3 << 19).spawn(test).unwrap().join().unwrap();
}

fn pick<'a>(rng: &mut Rng, choices: &'a str) -> &'a str {
    rng.choice(choices.split_whitespace().collect::<Vec<_>>()).unwrap()
}

fn nested(before: &str, core: &str, after: &str, depth: usize) -> String {
    before.repeat(depth) + core + &after.repeat(depth)
}

const ATOMS: &str = r"
    0 1 -1 2 9223372036854775807 -9223372036854775808 0u 18446744073709551615u 0.5 -0.0 1e308 (0.0/0.0) true false null
    '' 'a' 'é𝄞' ',' '%s%d' '%.3f%e' '%.' '%x' '(a|é)*' '1.5Gi' '-9e18' '1.2.3' '::1' '10.0.0.0/8' '/a%ff?b' 'http://[' '-25:99'
    'Asia/Tokyo' '0001-01-01T00:00:00+23:59' b'' b'\xff' [] [1,2] ['b','a'] [[]] {} {'a':1} int optional.none() optional.of('a')
    duration('2562047h') duration('-1ns') timestamp('9999-12-31T23:59:59-00:00') timestamp('0001-01-01T00:00:00Z')
    quantity('9e28') ip('::1') cidr('::/0') url('/a') semver('1.0.0-a') format.uri() self self.a self.b";

const FORMS: &str = "
    (_+_) (_-_) (_*_) (_/_) (_%_) (-(_)) (_<_) (_==_) (_||_) (_&&_) (_?_:_) (_)in(_) _[_] _[?_] _.a _.?a has(_.a) [_,_] [?_] {_:_}
    {?_:_} size(_) int(_) uint(_) double(_) string(_) bytes(_) bool(_) duration(_) timestamp(_) type(_) _.all(x,x==_)
    _.existsOne(k,v,_) _.map(x,[x,x]) _.filter(x,_) _.transformMap(k,v,_) _.transformMapEntry(k,v,{v:k}) _.optMap(x,x+_)
    _.optFlatMap(x,_) _.or(_) _.orValue(_) _.value() _.last() _.unwrapOpt() optional.ofNonZeroValue(_) _.charAt(_) _.substring(_)
    _.substring(_,_) _.indexOf(_) _.indexOf(_,_) _.lastIndexOf(_,_) _.replace(_,_) _.replace(_,_,_) _.split(_) _.split(_,_)
    _.join(_) _.format([_,_]) strings.quote(_) _.matches(_) _.findAll(_,_) _.min() _.sum() _.isSorted() sets.equivalent(_,_)
    _.getHours(_) _.getDayOfYear(_) _.getMilliseconds() quantity(_) _.add(_) _.sub(_) _.asInteger() _.compareTo(_) semver(_,_)
    url(_) _.getQuery() _.getEscapedPath() _.getPort() cidr(_) _.containsIP(_) _.containsCIDR(_) _.validate(_) format.named(_)";

/// Most operands are `dyn`, so that what is mistyped gets as far as running.
fn expression(rng: &mut Rng, depth: usize) -> String {
    let form = pick(rng, if depth == 0 { ATOMS } else { FORMS });
    let mut parts = form.split('_').map(str::to_owned).collect::<Vec<_>>();
    for part in &mut parts[1..] {
        let depth = rng.usize(..depth);
        *part = format!("{}({}){part}", if rng.u8(..8) == 0 { "" } else { "dyn" }, expression(rng, depth));
    }
    parts.concat()
}

#[test]
fn random_expressions_end_in_a_value_or_an_error() {
    let (mut rng, object) = (Rng::with_seed(1), parse("{a: [1, x, {b: null}], b: {a: 1.5}}"));
    let (environment, bindings) = (Environment::new().with("self", Shape::DYN), Bindings::new().with("self", &object));
    let mut values = 0;
    for _ in 0..10_000 {
        let depth = rng.usize(1..4);
        let source = format!("type({}) != type", expression(&mut rng, depth));
        let Ok(program) = environment.compile(&source) else { continue };
        let run = |cost: u64| program.eval(&bindings, &mut Budget::new(cost));
        let (ample, scant) = (run(REQUEST_COST), run(rng.u64(..20)));
        assert!(scant == ample || scant == Err(EvalError::OverBudget), "{source}: {scant:?}, but {ample:?}");
        values += usize::from(ample.is_ok());
    }
    assert!(values > 700, "only {values} had a value");
}

#[test]
fn mangled_expressions_are_refused_or_compiled() {
    let mut rng = Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..4000 {
        let mut source = expression(&mut rng, 2);
        for _ in 0..rng.usize(1..4) {
            let at = source.floor_char_boundary(rng.usize(..=source.len()));
            let end = source.ceil_char_boundary((at + rng.usize(..3)).min(source.len()));
            source.replace_range(at..end, pick(&mut rng, r#"' " ''' \ \u \x \3 é r b 0x . e - ( ] { ? : , // 9"#));
        }
        refused += usize::from(eval(&source).is_err());
    }
    assert!((2000..4000).contains(&refused), "{refused}");
}

#[test]
fn nesting_works_up_to_its_limit_and_is_refused_beyond() {
    on_a_workers_stack(|| {
        for (before, core, after) in [
            ("(", "true", ")"),
            ("!(", "true", ")"),
            ("", "1", " + 1"),
            ("int(", "1 + 1", ")"),
            ("[", "1", "]"),
            ("{1: ", "1", "}"),
            ("[0][", "0", "]"),
            ("", "dyn({})", ".?a"),
            ("", "'a'", ".trim()"),
            ("false ? 1 : ", "1", ""),
            ("[1].all(x, ", "true", ")"),
            ("[1].filter(x, ", "true", ") == []"),
            ("cel.bind(x, 1, ", "x", ")"),
            ("", "optional.of(1)", ".optMap(x, x)"),
            ("false || true && 1 == 1 + 1 * int(", "1", ")"),
        ] {
            let is_too_deep = |depth: usize| {
                eval(&nested(before, core, after, depth)).is_err_and(|flaw| flaw.contains("an expression may nest"))
            };
            let deepest = (1..=MAX_NESTING).rev().find(|depth| !is_too_deep(*depth));
            assert!(deepest >= Some(MAX_NESTING / 7), "{before}{after}");
            assert!(is_too_deep(MAX_NESTING + 1) && is_too_deep(MAX_LENGTH / 40), "{before}{after}");
        }
        assert_eq!(eval(&nested("", "false", " || true", 10_000)), Ok(true.into()));
        assert!(eval(&" ".repeat(MAX_LENGTH + 1)).unwrap_err().contains("at most 100000 characters"));
    });
}

#[test]
fn types_and_values_cannot_grow_without_bound() {
    on_a_workers_stack(|| {
        assert!(eval(&nested("", "[1]", ".map(x, {x: x})", 100)).unwrap_err().contains("too complex a type"));
        let doubling: String = (0..60).map(|n| format!("[].all(x{}, x{n} == {{x{0}: x{0}}} && ", n + 1)).collect();
        let source = format!("[].all(x0, {doubling} x0 == x0{}", ")".repeat(61));
        assert!(eval(&source).unwrap_err().contains("too complex a type"));
        let wrap = format!(".map(x, dyn({}))", nested("[", "x", "]", 100));
        assert!(eval(&nested("", "[1]", &wrap, 100)).unwrap_err().contains("a value may nest"));
    });
}

#[test]
fn a_chain_of_variables_is_bounded_with_the_deepest_work_at_its_end() {
    on_a_workers_stack(|| {
        let object = (1..MAX_DEPTH).fold(Value::Null, |inner, _| map! { "a": inner }.into());
        let deepest = format!(
            "cel.bind(x, variables.deep, x == x && '%s'.format([x]) != '') && 'a'.matches('' + '{}')",
            nested("(b|", "a", ")*", 32),
        );
        for link in ["variables.v", "dyn([1]).all(x, dyn([1]).filter(y, variables.v) != [])"] {
            let mut environment = Environment::new().with("object", Shape::DYN).with_variables().with_bind();
            environment.define("half", &nested("{1: ", "object", "}", 100)).unwrap();
            environment.define("deep", &format!("dyn({})", nested("[", "dyn(variables.half)", "]", 99))).unwrap();
            environment.define("v0", &deepest).unwrap();
            for n in 1..500 {
                environment.define(&format!("v{n}"), &link.replace(".v", &format!(".v{}", n - 1))).unwrap();
            }
            let run = |n: usize| {
                let bindings = Bindings::new().with("object", &object).with_variables(&environment);
                let program = environment.compile(&format!("size(variables.deep) == 1 && variables.v{n}")).unwrap();
                program.eval(&bindings, &mut Budget::new(REQUEST_COST))
            };
            let longest = (0..500).collect::<Vec<_>>().partition_point(|n| run(*n).is_ok());
            assert!((50..500).contains(&longest), "{longest}");
        }
    });
}

#[test]
fn work_that_upstream_does_not_price_is_still_stopped() {
    let text = "a".repeat(100_000);
    let object = Value::from(map! { "text": text.as_str(), "list": (0..20_000).collect::<Value>() });
    let environment = Environment::new().with("self", Shape::DYN).with_bind();
    let doubled =
        |start: &str, step: &str| nested("", &format!("[dyn({start})]"), &format!(".map(x, dyn({step}))"), 60);
    for source in [
        doubled("[1]", "x + x"),
        doubled("'a'", "x + x"),
        doubled("1", "[x, x]") + ".all(x, x == x)",
        format!("'%s'.format({})", doubled("1", "[x, x]")),
        format!("{}.indexOf(1)", doubled("1", "[x, x]")),
        "self.text.replace('a', self.text)".to_owned(),
        "self.list.map(n, '').join(self.text)".to_owned(),
        "self.list.all(n, [self.list] == [self.list])".to_owned(),
        "self.list.all(n, size(self.text) > 0)".to_owned(),
        format!("self.list.all(n, {})", nested("", "true", " && true", 5000)),
        "sets.contains(self.list, self.list)".to_owned(),
        "self.text.matches('(a?){1000}b{1000}c{1000}')".to_owned(),
        "self.list.all(n, !'a'.matches('b{100}' + string(n)))".to_owned(),
    ] {
        let program = environment.compile(&format!("type({source}) == bool || true")).unwrap();
        let mut budget = Budget::new(EXPRESSION_COST / 10);
        let outcome = program.eval(&Bindings::new().with("self", &object), &mut budget);
        assert_eq!(outcome, Err(EvalError::OverBudget), "{source:.60}");
    }
}

#[test]
fn a_pattern_that_is_accepted_can_be_built() {
    let mut rng = Rng::with_seed(3);
    let pieces = r"a é . ^ $ | ( ) ) (?: (?i) (?s: (?P<n> (?- [ [^ ] ] - [:alpha:] [: * + ? { } {2} {1,3} {,} \ \d \W \b \B \Q \E \p \p{Lu} \x \x{ \0 \17 && 9";
    let mut accepted = 0;
    for _ in 0..6000 {
        let source: String = (0..rng.usize(..7)).map(|_| pick(&mut rng, pieces)).collect();
        if Pattern::new(&source).is_ok() {
            accepted += 1;
            assert!(Pattern::new(&format!("^x|{source}")).unwrap().is_match("xé"), "{source}");
        }
    }
    assert!(accepted > 1000, "{accepted}");
    for source in
        [r"\pL".repeat(1000), "(".repeat(100_000), r"(?i)[\x00-\x{10ffff}]".repeat(100), r"\pL{1000}".to_owned()]
    {
        assert!(Pattern::new(&source).is_err(), "{source:.20}");
    }
}

fn random_schema(rng: &mut Rng, depth: usize) -> Value {
    let mut node = Map::new();
    node.insert("type", pick(rng, "object object array array string integer number boolean other"));
    for (keyword, choices) in [
        ("format", "byte date date-time duration"),
        ("x-kubernetes-list-type", "set map atomic"),
        ("x-kubernetes-list-map-keys", "[a] [a,b] [] 1"),
        ("x-kubernetes-embedded-resource", "true false"),
        ("maxItems", "0 -1 9223372036854775807"),
        ("maxLength", "0 -1 9223372036854775807"),
        ("required", "[a] [a,a,c]"),
        ("enum", "[] [1,a]"),
    ] {
        if rng.u8(..3) == 0 {
            node.insert(keyword, parse(pick(rng, choices)));
        }
    }
    if depth > 0 {
        let mut child = || random_schema(rng, depth - 1);
        node.insert("items", child());
        node.insert("properties", map! { "a": child(), "b": child() });
        if rng.u8(..4) == 0 {
            node.insert("additionalProperties", random_schema(rng, depth - 1));
        }
    }
    let rules = (0..rng.usize(..3)).map(|_| {
        let plain = pick(rng, "self==oldSelf false dyn(self)+dyn(oldSelf)==dyn(self) dyn(self).all(x,y,y==y)").to_owned();
        let rule = if rng.bool() { plain } else { format!("dyn({}) == 1", expression(rng, 1)) };
        map! { "rule": rule, "optionalOldSelf": rng.u8(..4) == 0, "fieldPath": pick(rng, r".a .a.b ['a'] [' ['\ . ['é']x") }
    });
    node.insert("x-kubernetes-validations", rules.collect::<Value>());
    node.into()
}

fn random_value(rng: &mut Rng, depth: usize) -> Value {
    match rng.u8(..if depth == 0 { 1 } else { 4 }) {
        0 => parse(pick(rng, "null 1 1.5 true é 1h aGk= '2020-01-01' '2020-01-01T00:00:00'")),
        1 => (0..rng.usize(..3)).map(|_| random_value(rng, depth - 1)).collect(),
        _ => map! { "a": random_value(rng, depth - 1), "b": random_value(rng, depth - 1) }.into(),
    }
}

#[test]
fn any_schema_judges_any_value() {
    let mut rng = Rng::with_seed(4);
    let mut refusals = 0;
    for _ in 0..400 {
        let schema = random_schema(&mut rng, 2);
        let problems =
            Review { schema: &schema, path: "root", is_sound: true, problems: &[], is_unchanged: false }.run();
        assert!(problems.iter().all(|problem| problem.field.starts_with("root")));
        let rules = Rules::compile(&schema);
        for _ in 0..10 {
            let (new, old) = (random_value(&mut rng, 3), random_value(&mut rng, 3));
            assert!(rules.validate(&new, None).ratcheted.is_empty());
            refusals += rules.validate(&new, Some(&old)).problems.len();
        }
    }
    assert!(refusals > 400, "{refusals}");
}

#[test]
fn the_deepest_expression_runs_in_the_deepest_schema() {
    on_a_workers_stack(|| {
        let rule = nested("[1].all(x, ", "self == 1", ")", MAX_NESTING - 1);
        let rules = |rule: &str| Value::from_iter([map! { "rule": rule }]);
        let mut schema = map! { "type": "integer", "x-kubernetes-validations": rules(&rule) };
        let mut object = Value::from(2);
        for _ in 0..MAX_DEPTH - 3 {
            schema = map! { "type": "array", "maxItems": 1, "items": schema, "x-kubernetes-validations": rules("size(self) == 1") };
            object = Value::from_iter([object]);
        }
        let schema = Value::from(schema);
        assert_eq!(Review { schema: &schema, path: "", is_sound: true, problems: &[], is_unchanged: false }.run(), []);
        let problems = Rules::compile(&schema).validate(&object, None).problems;
        assert!(matches!(&problems[..], [only] if only.detail.starts_with("failed rule")), "{problems:?}");
    });
}

#[test]
fn problems_are_paid_for_even_if_the_rule_is_free() {
    let rules = Value::from_iter([map! { "rule": "false", "message": "m".repeat(100_000) }]);
    let schema = map! { "type": "array", "items": map! { "type": "integer", "x-kubernetes-validations": rules } };
    let problems = Rules::compile(&schema.into()).validate(&(0..100_000).collect(), None).problems;
    assert!(problems.len() < 1000 && problems.last().unwrap().detail.contains("running out of cost budget"));
}

#[test]
fn a_review_does_not_grow_as_rules_times_the_names_above_them() {
    let rules: Value = (0..5000).map(|_| map! { "rule": "nonsense" }).collect();
    let mut properties = Map::new();
    properties.insert(&"n".repeat(1 << 20), map! { "type": "integer", "x-kubernetes-validations": rules });
    let schema = map! { "type": "object", "properties": properties }.into();
    let problems = Review { schema: &schema, path: "root", is_sound: true, problems: &[], is_unchanged: false }.run();
    assert_eq!(problems.len(), 1000);
    assert!(problems.iter().all(|problem| problem.field.len() < 600));
}
