use crate::{all_fail, all_hold, eval};

#[test]
fn literals_are_read_in_every_spelling() {
    all_hold(
        r#"
        0x1F == 31 && 31u == 0x1fU && -9223372036854775808 < 0 && .5 == 5e-1 && 1E+2 == 100.0
        'a"b' == "a\"b" && '''a'b''' == "a'b" && r'\n' == '\\n' && '\x41\101\u0041\U00000041' == 'AAAA'
        b'\xff'.size() == 1 && '\xff' == 'ÿ' && b'ÿ'.size() == 2 && bR'\x' == b'\\x'
        [1, 2,] == [1, 2] && {'a': 1,}.a == 1 // and a comment
        "#,
    );
}

#[test]
fn operators_bind_in_order() {
    all_hold(
        "
        1 + 2 * 3 - 4 / 2 % 3 == 5 && 10 - 2 - 3 == 5 && --1 == 1 && -(1) == -1 && !!true
        true || false && false
        (false ? 1 : true ? 2 : 3) == 2
        1 + 1 in [2] == true
        'a' + 'b' == 'ab' && [1] + [2] == [1, 2] && b'a' + b'b' == b'ab' && 'é'.size() == 1
        ",
    );
}

#[test]
fn numbers_of_different_types_compare_as_numbers() {
    all_hold(
        "
        1 < 1.5 && -1 < 1u && 2u > 1.5 && dyn(1) == 1.0 && dyn(1u) == 1 && dyn(1) != '1'
        {1: 'a'}[dyn(1u)] == 'a' && dyn(1.0) in {1: 'a'} && [7][dyn(0.0)] == 7
        double('NaN') != double('NaN')
        ",
    );
}

#[test]
fn a_decisive_term_overrules_an_error_wherever_it_stands() {
    all_hold(
        "
        1 / 0 == 1 || true
        !(1 / 0 == 1 && false)
        [0, 1].exists(n, 1 / n == 1) && ![0, 2].all(n, 1 / n == 1)
        ",
    );
    all_fail(
        "running",
        "1 / 0 == 1 || false => division by zero\n[0, 1].exists_one(n, 1 / n == 1) => division by zero",
    );
}

#[test]
fn loops_take_one_variable_or_two() {
    all_hold(
        "
        [1, 2, 3].filter(n, n > 1) == [2, 3] && [1, 2, 3].map(n, n > 1, n * 2) == [4, 6] && {'a': 1}.map(k, k) == ['a']
        [].all(n, false) && [1, 2].exists_one(n, n == 2) && ![2, 2].exists_one(n, n == 2)
        [5, 6].all(i, n, n == i + 5) && {'a': 1}.existsOne(k, v, k == 'a' && v == 1)
        [5, 6].transformList(i, n, i > 0, i + n) == [7] && [5].transformMap(i, n, n * 2) == {0: 10}
        {'a': 1}.transformMapEntry(k, v, {v: k}) == {1: 'a'}
        [[1], [2]].all(n, n.all(n, n > 0)) && [1].all(int, int == 1)
        cel.bind(n, 1 + 1, n * n) == 4
        ",
    );
}

#[test]
fn optionals_chain() {
    all_hold(
        "
        {'a': {'b': 1}}.?a.b.value() == 1 && !{'a': {'b': 1}}.?x.b.hasValue() && [1][?3].orValue(7) == 7
        optional.none().or(optional.of(1)).orValue(1 / 0) == 1 && optional.ofNonZeroValue('') == optional.none()
        optional.of(2).optMap(n, n * 2) == optional.of(4) && !optional.of([1]).optFlatMap(l, l[?1]).hasValue()
        [?optional.of(1), ?optional.none(), 2] == [1, 2] && {?'a': optional.none()} == {}
        [1, 2].first().value() == 1 && [1, 2].last().value() == 2 && [optional.of(1)].unwrapOpt() == [1]
        has({'a': 1}.a) && !has({'a': 1}.b) && !has(dyn(1).a)
        ",
    );
}

#[test]
fn conversions_spell_values_as_go_does() {
    all_hold(
        "
        string(1e6) == '1e+06' && string(123456.0) == '123456' && string(0.00001) == '1e-05' && string(1.0 / 0.0) == '+Inf'
        string(duration('1m1.5s')) == '61.5s' && string(timestamp(0)) == '1970-01-01T00:00:00Z'
        string(timestamp('2020-01-01T00:00:00.10+01:00')) == '2020-01-01T00:00:00.1+01:00'
        int(-1.9) == -1 && uint('7') == 7u && double(1) == 1.0 && bool('T') && string(b'a') == 'a'
        type(1) == int && type(type(1)) == type && type([]) == list && type(duration('1s')) == google.protobuf.Duration
        ",
    );
}

#[test]
fn times_have_parts_in_any_zone() {
    all_hold(
        "
        timestamp('2024-03-01T00:30:00Z') - duration('1h') == timestamp('2024-03-01T00:30:00+01:00')
        timestamp('2024-03-01T00:30:00Z').getDate('America/New_York') == 29
        timestamp('2024-03-01T00:30:00Z').getHours('-02:30') == 22 && timestamp('2024-03-01T00:30:00Z').getMonth() == 2
        timestamp('9999-12-31T23:59:59Z').getDayOfYear() == 364 && duration('90m').getHours() == 1
        ",
    );
}

#[test]
fn what_is_malformed_or_mistyped_does_not_compile() {
    all_fail(
        "compiling",
        r"
        1 + => Syntax error
        'a => not closed
        '\q' == '' => invalid escape
        9223372036854775808 => invalid int
        if == 1 => reserved identifier
        nobody => undeclared reference to 'nobody'
        [2, 1].sort() => undeclared reference to 'sort'
        1 == 1.0 => found no matching overload for '_==_' applied to '(int, double)'
        'a' == null => no matching overload
        1 && true => expected type 'bool' but found 'int'
        [1, 'a'] => expected type 'int' but found 'string'
        [1, dyn(2)] => expected type 'int' but found 'dyn'
        'a'.b => does not support field selection
        1.all(n, true) => cannot be the range
        [1].all(a.b, true) => simple name
        [1].all(a, a, true) => duplicate variable
        has(1) => has()
        duration('soon') => invalid duration argument
        'a'.matches('(') => invalid matches argument
        '%d'.format(['a']) => %d cannot be used
        '%d'.format([1, 2]) => too many arguments
        ",
    );
}

#[test]
fn an_error_says_where_it_is() {
    assert_eq!(
        eval("true &&\n 'é' + nobody").unwrap_err(),
        "compiling: ERROR: <input>:2:8: undeclared reference to 'nobody'"
    );
}

#[test]
fn what_has_no_value_is_an_error() {
    all_fail(
        "running",
        "
        9223372036854775807 + 1 => overflow
        -9223372036854775808 / -1 => overflow
        0u - 1u => overflow
        timestamp('9999-12-31T23:59:59Z') + duration('1s') => overflow
        {'a': 1}.b => no such key: b
        [1][1] => index out of bounds
        dyn(1) + 'a' => no such overload
        optional.none().value() => optional.none()
        [1, 1].transformMapEntry(i, n, {n: i}) => already exists
        ",
    );
}
