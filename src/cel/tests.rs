use super::*;
use crate::model::Quantity;

fn test(source: &str) -> Result<bool, Error> {
    let attributes = Value::map([
        ("model", "a100".into()),
        ("cores", 8.into()),
        ("version", Value::semver("1.2.3").unwrap()),
    ]);
    let capacity = Value::map([("memory", Quantity::from_units(1 << 30).into())]);
    let device = Value::map([
        ("attributes", Value::map_of_maps([("gpu.io", attributes)])),
        ("capacity", Value::map_of_maps([("gpu.io", capacity)])),
    ]);
    Program::compile(source, &["device"])?.test(&[("device", &device)])
}

#[test]
fn kubernetes_functions_are_there() {
    for source in [
        "device.attributes['gpu.io'].model == 'a100'",
        "cel.bind(gpu, device.attributes['gpu.io'], gpu.cores > 7.5 && has(gpu.model))",
        "device.attributes['other'].size() == 0 && !('other' in device.attributes)",
        "device.attributes['other'].?model.orValue('none') == 'none'",
        "device.attributes.exists(domain, domain.endsWith('.io'))",
        "device.capacity['gpu.io'].memory == quantity('1024Mi')",
        "device.capacity['gpu.io'].memory.compareTo(quantity('1G')) > 0",
        "device.attributes['gpu.io'].version.isGreaterThan(semver('1.2.3-rc.1'))",
        "quantity('1.5').add(1).sub(quantity('500m')) == quantity('2')",
        "quantity('1.5k').add(1).asInteger() == 1501 && quantity('1536Mi').isInteger()",
        "['1.5Gi', '1000m', '1.0', '1Pi', '10E'].all(text, !quantity(text).isInteger())",
        "[1, 2].first().value() == 1 && [1, 2].last().value() == 2 && ![].first().hasValue()",
        "optional.unwrap([optional.of(1), optional.none()]) == [optional.of(1)].unwrapOpt()",
        "[1e6, 123456.0, 0.00001, -1.5, 1e100].map(n, string(n)).join(' ') == '1e+06 123456 1e-05 -1.5 1e+100'",
        "string(1) + string('a') + string(true) == '1atrue'",
        "!quantity('1m').isInteger() && quantity('-1m').sign() == -1 && !isQuantity('1K')",
        "quantity('250m').asApproximateFloat() == 0.25",
        "semver('v1.02', true) == semver('1.2.0+build') && !isSemver('v1.2.0')",
        "semver('1.2.3').minor() == 2 && semver('1.9.0').isLessThan(semver('1.10.0'))",
        "'A,b'.lowerAscii().split(',').join('-').replace('-', '') == 'ab'",
        r"'a12b3'.findAll('\\d+') == ['12', '3'] && 'a1'.find('\\d') == '1' && 'ab'.matches('^a')",
        "sets.contains([1, 2], [2]) && sets.equivalent([1, 1], [1]) && !sets.intersects([1], [2])",
        "[3, 1, 3].sum() == 7 && [3, 1].min() == 1 && [3, 1, 3].lastIndexOf(3) == 2",
        "[2, 1].sort().isSorted() && [1, 2].map(n, n * 2).filter(n, n > 2) == [4]",
        "[1, 2].sortBy(n, -n) == [2, 1] && [1, 2].exists_one(n, n == 2)",
        "math.greatest(1, 2) == 2 && optional.of(1).hasValue() && type(1) == int",
        "lists.range(5000).map(n, n).size() == 5000",
    ] {
        assert_eq!(test(source), Ok(true), "{source}");
    }
}

#[test]
fn a_fault_is_named_with_its_place() {
    for (source, expected) in [
        ("true &&\n  devise.x", "line 2, column 3: unknown variable"),
        ("'é' == é", "line 1, column 8"),
        ("'éé' == x", "line 1, column 9: unknown variable"),
        ("[1].all(n, n > 0) && n", "column 22: unknown variable"),
        ("1 + * 2", "line 1, column 5: "),
        ("", "line 1, column 1: "),
        ("device.attributes['gpu.io'].size", "No such key: size"),
        ("quantity('1K').sign() == 1", "is not a quantity"),
        ("device.attributes['gpu.io'].model > 1", "verload"),
        ("1", "of type int, not a bool"),
        (&" ".repeat(20_000), "the limit is 10240"),
    ] {
        let found = test(source);
        assert!(
            matches!(&found, Err(Error::Invalid(text)) if text.contains(expected)),
            "{source}: {found:?}"
        );
    }
}

#[test]
fn what_is_lacking_is_told_from_what_is_wrong() {
    for source in [
        "url('https://a').getHost() == 'a'",
        "format.dns1123Label().validate('a').hasValue()",
        "{'a': 1}.all(key, value, value > 0)",
        r"'a'.matches('\\pL')",
        r"'A100-x'.matches(r'^A100[\w-.]+$')",
        r"'<'.matches(r'\<')",
        r"device.attributes['gpu.io'].absent == 1 || 'a.'.matches(r'\Qa.\E')",
        &format!("{}true{}", "(".repeat(5_000), ")".repeat(5_000)),
        &format!("device{}", ".a".repeat(5_000)),
        &format!("1{} > 0", "+1".repeat(5_000)),
    ] {
        let found = test(source);
        assert!(matches!(found, Err(Error::Unsupported(_))), "{found:?}");
    }
}

#[test]
fn the_deepest_expression_runs_on_a_small_stack() {
    let source = format!("'a'{} == 'a'", ".trim()".repeat(61));
    assert_eq!(test(&source), Ok(true));
}

#[test]
fn runaway_work_and_memory_are_stopped() {
    let doubled = (0..12).fold("s.size() > 0".to_owned(), |body, _| {
        format!("cel.bind(s, [s, s, s, s, s, s, s, s], {body})")
    });
    for source in [
        "cel.bind(l, lists.range(999), l.all(a, l.all(b, l.all(c, true)))) || true",
        "lists.range(9999).exists(n, lists.range(999999).size() == 0)",
        "cel.bind(s, 'aaaaaaaaaa', cel.bind(s, s.replace('', s).replace('', s).replace('', s),
            s.replace('', s) == ''))",
        &format!("cel.bind(s, 'a', {doubled})"),
    ] {
        let expected = Error::Unsupported(
            "it costs more than 1000000 steps, the limit for one node; use fewer or smaller loops"
                .into(),
        );
        assert_eq!(test(source), Err(expected), "{source}");
    }
}

#[test]
fn reads_are_as_narrow_as_the_text_shows() {
    for (source, expected) in [
        ("a.b['c'] == a.?d[?'e'].orValue('')", "a/b/c a/d/e"),
        ("'c' in a.b && has(a.d.e) && a.d.size() > 0", "a/b/c a/d"),
        ("a.b[z.c].d", "a/b z/c"),
        ("a.b.all(z, z.c) && cel.bind(a, z.d, a.e)", "a/b z/d"),
    ] {
        let program = Program::compile(source, &["a", "z"]).unwrap();
        let reads: Vec<_> = program.reads().iter().map(|path| path.join("/")).collect();
        assert_eq!(reads.join(" "), expected, "{source}");
    }
}

#[test]
fn a_shortcut_answers_as_the_interpreter_does() {
    use serde_json::json;
    let maps = [
        json!({"k": "x"}),
        json!({"k": "y"}),
        json!({"k": 1}),
        json!({}),
        json!(["k"]),
    ];
    let values: Vec<_> = maps
        .iter()
        .map(|map| json!({"m": map}))
        .chain([json!({})])
        .map(|it| Value::from(&it))
        .collect();
    for source in [
        "!('k' in a.m) || a.m.k == b.m['k']",
        "has(a.m.k) && b.m.k != 'x'",
        "a.m[?'k'] == b.m.?k",
        "a.m.k == 'x' || !has(b.m)",
    ] {
        let [quick, mut slow] = [(); 2].map(|()| Program::compile(source, &["a", "b"]).unwrap());
        assert!(slow.shortcut.take().is_some(), "{source}");
        for (a, b) in values
            .iter()
            .flat_map(|a| values.iter().map(move |b| (a, b)))
        {
            let variables = [("a", a), ("b", b)];
            assert_eq!(
                quick.test(&variables),
                slow.test(&variables),
                "{source} {a:?} {b:?}"
            );
        }
    }
}
