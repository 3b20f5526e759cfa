//! Seeded round trips over the whole schema, and the cases where JSON and protobuf differ.

use coracle_api::apiextensions::v1::shape::JSONSchemaProps;
use coracle_api::apps::v1::shape::StatefulSetSpec;
use coracle_api::core::v1::shape::{Pod, PodCondition, Secret, Service};
use coracle_api::{Draft, RECORDS, Shape};
use coracle_object::protobuf::{self, DecodeError, Source};
use coracle_object::schema::{Link, Record};
use coracle_object::{Map, Oddities, Schema, Value, conform_record, json, map, yaml};
use fastrand::Rng;

fn arbitrary_record(record: &Record, depth: u32, random: &mut Rng) -> Map {
    let partly_off_wire = ["kind", "apiVersion", "volumeClaimTemplates"];
    let on_wire = record.fields.iter().filter(|field| !partly_off_wire.contains(&field.name.as_str()));
    let mut chosen = on_wire.collect::<Vec<_>>();
    random.shuffle(&mut chosen);
    chosen.truncate(if depth == 0 { usize::MAX } else { 4_usize.saturating_sub(depth as usize) });
    chosen.into_iter().map(|field| (field.name.clone(), arbitrary(&field.schema, depth + 1, random))).collect()
}

fn arbitrary(schema: &Schema, depth: u32, random: &mut Rng) -> Value {
    let chance = random.usize(..);
    let pick = |choices: &[&str]| json::parse(choices[chance % choices.len()].as_bytes()).unwrap();
    match schema {
        Schema::Bool => pick(&["true", "false"]),
        Schema::Int32 => pick(&["0", "-1", "300", "2147483647"]),
        Schema::Int64 => pick(&["0", "-9223372036854775808", "9007199254740993"]),
        Schema::Float => pick(&["0", "1.5", "-1e300"]),
        Schema::Text if random.u8(..8) == 0 => "long ".repeat(random.usize(..60)).into(),
        Schema::Text => random.choice(["", "a", "no", "0644", "é \"<\n"]).into(),
        Schema::Bytes => pick(&[r#""AA==""#, r#""/+8B""#]),
        Schema::Quantity => pick(&["0", "0.25", r#""1024Mi""#]),
        Schema::Time => pick(&[r#""1970-01-01T00:00:00Z""#, r#""1960-05-06T07:08:09+01:00""#]),
        Schema::MicroTime => pick(&[r#""2025-01-02T03:04:05.000006Z""#, r#""1969-12-31T23:59:59.500000Z""#]),
        Schema::IntOrText => pick(&["0", "-8", r#""""#, r#""web""#]),
        Schema::Any | Schema::Json(_) => pick(&["{}", r#"{"a":[1,null,"b"]}"#, "false"]),
        Schema::List(list) => (0..random.u8(1..3)).map(|_| arbitrary(&list.items, depth, random)).collect(),
        Schema::Map(map) => Map::from_iter(["", "b"].map(|key| (key, arbitrary(&map.values, depth, random)))).into(),
        Schema::Record(record) => arbitrary_record(record, depth, random).into(),
        Schema::Either(either) if random.bool() => arbitrary(&either.record.1, depth, random),
        Schema::Either(either) => arbitrary(&either.other.1, depth, random),
    }
}

fn conformed(value: &Value, record: &'static Record) -> Map {
    let mut oddities = Oddities::default();
    let map = conform_record(value, &Link::Static(record), &mut oddities).unwrap();
    assert_eq!(oddities.notes(), [""; 0]);
    map
}

fn json_of(message: &[u8], record: &Record) -> String {
    let mut out = Vec::new();
    json::transcode(message, record, None, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn every_field_is_found_by_its_name_and_no_other() {
    for record in RECORDS {
        for (index, field) in record.fields.iter().enumerate() {
            // It has the same length and ends, and so the same hint.
            let alike = format!("{}?{}", &field.name[..1], &field.name[2..]);
            assert_eq!([record.index_of(&field.name), record.index_of(&alike)], [Some(index), None], "{alike}");
        }
    }
}

#[test]
fn every_record_survives_protobuf_json_and_yaml() {
    let mut random = Rng::with_seed(1);
    for record in RECORDS.iter().copied().cycle().take(RECORDS.len() * 4) {
        let object = conformed(&arbitrary_record(record, 0, &mut random).into(), record);
        let message = protobuf::to_vec(&object, record);
        let printed = json::parse(json_of(&message, record).as_bytes()).unwrap();
        let as_yaml = yaml::parse(yaml::to_string(&printed).unwrap().as_bytes(), &mut Oddities::default()).unwrap();
        let decoded = protobuf::decode(&message, record, Source::Client).unwrap();
        for back in [decoded, conformed(&printed, record), conformed(&as_yaml, record)] {
            assert!(record.same(&back, &object), "{}: {back:?} is not {object:?}", record.name);
            assert_eq!(protobuf::to_vec(&back, record), message, "{} has two encodings", record.name);
        }
    }
}

#[test]
fn damaged_protobuf_is_refused_or_read_as_a_good_object() {
    let (mut random, mut refused) = (Rng::with_seed(2), 0);
    for record in RECORDS.iter().copied().cycle().take(RECORDS.len() * 8) {
        let mut message =
            protobuf::to_vec(&conformed(&arbitrary_record(record, 0, &mut random).into(), record), record);
        message.push(0);
        let at = random.usize(..message.len());
        message[at] = random.u8(..);
        message.pop();
        match protobuf::decode(&message, record, Source::Client) {
            Ok(read) => {
                let printed = json::parse(json_of(&protobuf::to_vec(&read, record), record).as_bytes());
                conformed(&printed.unwrap(), record);
            }
            Err(_) => refused += 1,
        }
    }
    assert!(refused > RECORDS.len());
}

fn served<S: Shape>(text: &str) -> String {
    json_of(&protobuf::to_vec(&Draft::<S>::from_yaml(text).unwrap().into_map(), S::RECORD), S::RECORD)
}

#[test]
fn json_prints_what_go_would_and_in_its_order() {
    assert_eq!(served::<Pod>("{}"), r#"{"metadata":{},"spec":{"containers":null},"status":{}}"#);
    assert_eq!(
        served::<Pod>("{status: {conditions: [{}]}, spec: {priority: 0, containers: [{}], volumes: [{emptyDir: {}}]}}"),
        r#"{"metadata":{},"spec":{"volumes":[{"name":"","emptyDir":{}}],"containers":[{"name":"","resources":{}}],"priority":0},"#
            .to_owned()
            + r#""status":{"conditions":[{"type":"","status":"","lastProbeTime":null,"lastTransitionTime":null}]}}"#
    );
    assert_eq!(
        served::<Service>("spec: {ports: [{}], selector: {}}"),
        r#"{"metadata":{},"spec":{"ports":[{"port":0,"targetPort":0}]},"status":{"loadBalancer":{}}}"#
    );
    assert_eq!(served::<Secret>("data: {a: \"AQ\\nID\", b: null}"), r#"{"metadata":{},"data":{"a":"AQID","b":""}}"#);
}

#[test]
fn what_would_read_back_as_nothing_is_stored_as_nothing() {
    assert_eq!(served::<JSONSchemaProps>("items: []"), "{}");
    assert_eq!(served::<PodCondition>("lastProbeTime: '0001-01-01T00:00:00.5Z'"), served::<PodCondition>("{}"));

    let start_of_year_one = b"\x1a\x0b\x08\x80\x92\xb8\xc3\x98\xfe\xff\xff\xff\x01";
    assert_eq!(protobuf::decode(start_of_year_one, PodCondition::RECORD, Source::Client), Ok(Map::new()));
}

#[test]
fn no_message_nests_without_limit_even_from_the_store() {
    let nested = |depth| {
        let schema = (1..depth).fold(Map::new(), |inner, _| map! { "not": inner });
        protobuf::to_vec(&schema, JSONSchemaProps::RECORD)
    };
    for (depth, want) in [(coracle_object::MAX_DEPTH, None), (250, Some(DecodeError::TooDeep))] {
        assert_eq!(protobuf::decode(&nested(depth), JSONSchemaProps::RECORD, Source::Store).err(), want);
        assert_eq!(json::transcode(&nested(depth), JSONSchemaProps::RECORD, None, &mut Vec::new()).err(), want);
    }
}

#[test]
fn a_claim_template_states_its_type_though_protobuf_does_not() {
    let spec = Draft::<StatefulSetSpec>::from_yaml("volumeClaimTemplates: [{}, {}]").unwrap().into_map();
    let message = protobuf::to_vec(&spec, StatefulSetSpec::RECORD);
    let claim =
        r#"{"kind":"PersistentVolumeClaim","apiVersion":"v1","metadata":{},"spec":{"resources":{}},"status":{}}"#;
    let printed = json_of(&message, StatefulSetSpec::RECORD);
    assert!(printed.contains(&format!(r#""volumeClaimTemplates":[{claim},{claim}]"#)), "{printed}");
    let decoded = protobuf::decode(&message, StatefulSetSpec::RECORD, Source::Store).unwrap();
    assert_eq!(Draft::<StatefulSetSpec>::from_map(decoded), Draft::from_yaml(&printed).unwrap());
}

#[test]
fn a_wrong_type_names_its_field() {
    let pod = map! { "spec": map! { "containers": Value::from_iter([map! { "name": 5 }]) } };
    let mismatch = conform_record(&pod.into(), &Link::Static(Pod::RECORD), &mut Oddities::default()).unwrap_err();
    assert_eq!(mismatch.to_string(), "spec.containers[0].name: expected a string, found integer");
}
