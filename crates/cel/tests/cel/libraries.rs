use coracle_cel::Pattern;

use crate::{all_fail, all_hold};

#[test]
fn strings_count_characters() {
    all_hold(
        r#"
        'héé'.charAt(1) == 'é' && 'héé'.charAt(3) == '' && 'héllo'.substring(2) == 'llo' && 'héllo'.substring(1, 2) == 'é'
        'éaéa'.indexOf('a') == 1 && 'éaéa'.indexOf('a', 2) == 3 && 'éaéa'.lastIndexOf('a', 2) == 1 && 'a'.indexOf('b', 9) == -1
        'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'aéb'.split('') == ['a', 'é', 'b'] && 'aéb'.split('', 2) == ['a', 'éb']
        ''.split(',') == [''] && ''.split('') == [] && 'a'.split(',', 0) == [] && 'a'.split('', 0) == []
        'aaa'.replace('a', 'b', 2) == 'bba' && 'ab'.replace('', '-') == '-a-b-' && ['a', 'b'].join('-') == 'a-b'
        ' É a '.trim().lowerAscii() == 'É a' && 'é a'.upperAscii() == 'é A' && strings.quote('a"\n') == r'"a\"\n"'
        "#,
    );
    all_fail("running", "'a'.charAt(2) => out of range\n'ab'.substring(2, 1) => invalid substring range");
}

#[test]
fn format_prints_as_upstream_does() {
    all_hold(
        r#"
        '%s %d%% %x %X %o %b'.format(['a', 1, -255, 'é', 8, true]) == 'a 1% -ff C3A9 10 1'
        '%f %.2f %e'.format([1234567.891, 2.5, 0.00012]) == '1,234,567.891000 2.50 1.200000×10⁻⁰⁴'
        '%s %s'.format([[1.5, 'a', duration('1s')], {'b': 1, 'a': null}]) == '[1.500000, "a", duration("1s")] {"a":null, "b":1}'
        "#,
    );
}

#[test]
fn lists_and_sets() {
    all_hold(
        "
        [1, 1, 2].isSorted() && !['b', 'a'].isSorted() && [3, 1, 2].min() == 1 && ['a', 'c'].max() == 'c'
        [1, 2].sum() == 3 && [0.5].filter(n, false).sum() + 0.5 == 0.5 && [duration('1s')].sum() == duration('1s')
        [1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && [1].indexOf(2) == -1
        sets.contains([1, 2], [2, 2]) && sets.equivalent([1, 2], [2, 1, 1]) && !sets.intersects([1], [2])
        ",
    );
    all_fail("running", "[1].filter(n, false).min() => min called on empty list");
}

#[test]
fn regular_expressions_find() {
    all_hold(
        "
        'a12b3'.find('[0-9]+') == '12' && 'a'.find('b') == '' && 'a12b3'.findAll('[0-9]', 2) == ['1', '2']
        'ab'.matches('b') && matches('ab', '^' + 'a') && !'ab'.matches('^b')
        ",
    );
    all_fail("running", "'a'.matches('(' + '') => error parsing regexp");
}

#[test]
fn patterns_are_read_in_gos_dialect() {
    let cases = [
        (r"^\d\w\s$", "1_ ", "١_ "),
        (r"^\D\W\S$", "١é\u{b}", "1é."),
        (r"a\b", "aé", "ab"),
        (r"a\B", "ab", "aé"),
        (r"^{a}{,2}$", "{a}{,2}", "{a}"),
        (r"^[[a&&b~~]+$", "[&~", "c"),
        (r"^[\w-.]+$", "a-.", "/"),
        (r"^[]a-]+$", "]-", "b"),
        (r"^[^\D5]$", "4", "5"),
        (r"^[[:alpha:][:^ascii:]]+$", "aé", "1"),
        (r"^\Qa.\E+\<\/\101\x41\x{41}$", "a..</AAA", "ab</AAA"),
        (r"^\pL\p{Greek}\p{^L}$", "éα1", "éa1"),
        (r"(?i)^(?P<x>a)(?-i:b)$", "Ab", "AB"),
        (r"^a{2,3}?$", "aaa", "aaaa"),
        (r"^a$", "a", "a\n"),
        (r"^[\p{L}\p{Z}\p{N}_.:/=+\-@]{1,256}$", "é 1@", "!"),
    ];
    for (source, matching, other) in cases {
        let pattern = Pattern::new(source).expect(source);
        assert!(pattern.is_match(matching) && !pattern.is_match(other), "{source}");
    }
    let refused = r"( ) [a a** *a a{1001} (a{100}){11} a{2,1} [z-a] \1 \e \u0041 (?=a) (?x)a \p{Nope} [[:nope:]] \";
    for source in refused.split(' ') {
        assert!(Pattern::new(source).is_err(), "{source}");
    }
}

#[test]
fn urls() {
    all_hold(
        "
        isURL('/path') && !isURL('../path') && !isURL('https://a:b/') && url('HTTPS://a/').getScheme() == 'https'
        url('https://u@[::1]:80/').getHost() == '[::1]:80' && url('https://[::1]/').getHostname() == '::1'
        url('//a:80/').getHost() == 'a:80' && url('https://a:80/').getPort() == '80' && url('https://[::1]').getPort() == ''
        url('https://a/b c/d#e').getEscapedPath() == '/b%20c/d' && url('/a%2Fb').getEscapedPath() == '/a%2Fb'
        !isURL('http://a#b') && !isURL('http://a%20b') && !isURL('http://[::1]a') && url('/?a=%z&b;c').getQuery() == {}
        url('/?a=1&a=2+3&b').getQuery() == {'a': ['1', '2 3'], 'b': ['']}
        ",
    );
}

#[test]
fn quantities() {
    all_hold(
        "
        isQuantity('1.5Gi') && !isQuantity('1 G') && quantity('1k') == quantity('1000') && sign(quantity('-1m')) == -1
        quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('1').compareTo(quantity('2')) == -1
        quantity('1.5k').add(1).sub(quantity('1k')).asInteger() == 501 && quantity('1500m').asApproximateFloat() == 1.5
        quantity('0m').add(1).isInteger()
        quantity('1Gi').isInteger() && !quantity('1000m').isInteger() && !quantity('1.5Gi').isInteger()
        ",
    );
}

#[test]
fn addresses() {
    all_hold(
        "
        isIP('::1') && !isIP('01.2.3.4') && !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%eth0') && ip('1.2.3.4').family() == 4
        ip.isCanonical('2001:db8::a') && !ip.isCanonical('2001:DB8::A') && string(ip('0::1')) == '::1'
        ip('10.0.0.1').isGlobalUnicast() && ip('ff02::1').isLinkLocalMulticast() && ip('169.254.0.1').isLinkLocalUnicast()
        cidr('10.0.0.1/8').masked() == cidr('10.0.0.0/8') && cidr('10.0.0.1/8').ip() == ip('10.0.0.1') && !isCIDR('::/08')
        cidr('10.0.0.0/8').containsIP('10.1.1.1') && !cidr('10.0.0.0/8').containsCIDR('10.0.0.0/7') && !cidr('::/0').containsIP('1.1.1.1')
        ",
    );
}

#[test]
fn named_formats() {
    all_hold(
        "
        !format.dns1123Label().validate('a-b').hasValue() && format.dns1123Label().validate('a-').value().size() == 1
        !format.dns1123LabelPrefix().validate('a-').hasValue() && format.date().validate('2023-02-29').hasValue()
        format.named('uuid').value() == format.uuid() && !format.named('nope').hasValue()
        ",
    );
}

#[test]
fn versions() {
    all_hold(
        "
        isSemver('1.2.3-a+b') && !isSemver('v1.2') && isSemver('v01.2', true) && !isSemver('1.2-a', true)
        semver('1.2.3-a').isLessThan(semver('1.2.3')) && semver('1.2.3+a') == semver('1.2.3+b') && semver('1.2.3').minor() == 2
        ",
    );
}
