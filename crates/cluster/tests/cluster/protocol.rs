use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ListParams, Patch, PatchParams, WatchEvent, WatchParams};
use serde_json::{Value, json};

use crate::{MAPS, administrator, bare, code, json, send};

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

fn map(name: &str, value: &str) -> ConfigMap {
    serde_json::from_value(json!({"metadata": {"name": name}, "data": {"k": value}})).unwrap()
}

#[tokio::test]
async fn a_typed_client_lists_watches_and_patches() {
    let cluster = bare().start().await.unwrap();
    let maps: Api<ConfigMap> = Api::default_namespaced(administrator(&cluster).await);
    maps.create(&Default::default(), &map("a", "1")).await.unwrap();
    let watch = maps.watch(&WatchParams::streaming_lists(), "0").await.unwrap();
    maps.patch("a", &PatchParams::apply("me").force(), &Patch::Apply(map("a", "2"))).await.unwrap();
    assert_eq!(maps.list_metadata(&ListParams::default()).await.unwrap().items[0].metadata.name.as_deref(), Some("a"));
    maps.delete("a", &Default::default()).await.unwrap();

    let described = watch.take(4).map_ok(|event| match event {
        WatchEvent::Added(map) => format!("added {}", map.data.unwrap()["k"]),
        WatchEvent::Modified(map) => format!("modified {}", map.data.unwrap()["k"]),
        WatchEvent::Deleted(map) => format!("deleted {}", map.data.unwrap()["k"]),
        WatchEvent::Bookmark(mark) => format!("end {}", mark.metadata.annotations["k8s.io/initial-events-end"]),
        WatchEvent::Error(error) => error.to_string(),
    });
    assert_eq!(described.try_collect::<Vec<_>>().await.unwrap(), ["added 1", "end true", "modified 2", "deleted 2"]);
}

#[tokio::test]
async fn a_watch_of_one_name_refuses_a_selector_that_does_not_ask_for_it() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    for (selector, wanted) in [
        ("", 200),
        ("metadata.name%3Da", 200),
        ("metadata.namespace%3Ddefault,metadata.name%3Da", 200),
        ("metadata.name%3Db", 400),
        ("metadata.name!%3Da", 400),
        ("metadata.namespace%3Ddefault", 400),
    ] {
        let url = format!("/api/v1/watch/namespaces/default/configmaps/a?fieldSelector={selector}");
        let request = http::Request::get(url).body(Vec::<u8>::new().into()).unwrap();
        assert_eq!(client.send(request).await.unwrap().status().as_u16(), wanted, "{selector}");
    }
}

#[tokio::test]
async fn a_list_that_streams_is_the_same_in_every_form() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    for n in 0..5 {
        Api::default_namespaced(client.clone())
            .create(&Default::default(), &map(&format!("m{n}"), &"no\n".repeat(15_000)))
            .await
            .unwrap();
    }
    let list =
        async |query: &str, accept: &str| send(&client, &format!("GET {MAPS}{query}"), &[("accept", accept)], "").await;
    let plain = json(&list("", "application/json").await);
    assert_eq!(plain["items"].as_array().unwrap().len(), 5);
    assert_eq!(json(&list("?pretty=true", "*/*").await), plain);
    let yaml = coracle_object::yaml::parse(list("", "application/yaml").await.body(), &mut Default::default()).unwrap();
    assert_eq!(serde_json::to_value(yaml).unwrap(), plain);

    let binary = list("", PROTOBUF).await;
    let (type_meta, message) = coracle_object::protobuf::unwrap(binary.body()).unwrap();
    let (record, mut printed) =
        (<coracle_api::core::v1::shape::ConfigMapList as coracle_api::Shape>::RECORD, Vec::new());
    coracle_object::json::transcode(message, record, Some(type_meta), &mut printed).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&printed).unwrap(), plain);

    let table = json(&list("?includeObject=Object&limit=4", TABLE).await);
    assert_eq!(
        (&table["rows"][3]["cells"][0], &table["rows"][3]["object"]["data"]),
        (&json!("m3"), &plain["items"][3]["data"])
    );
    assert_eq!(
        (&table["columnDefinitions"][1]["name"], &table["metadata"]["remainingItemCount"]),
        (&json!("Data"), &json!(1))
    );
}

#[tokio::test]
async fn a_watch_ends_at_its_timeout_with_a_bookmark_and_a_table_has_its_headings_once() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    let maps: Api<ConfigMap> = Api::default_namespaced(client.clone());
    let since = maps.create(&Default::default(), &map("a", "")).await.unwrap().metadata.resource_version.unwrap();
    let last = maps.create(&Default::default(), &map("b", "")).await.unwrap().metadata.resource_version.unwrap();
    let watch = async |query: String, accept| {
        let reply =
            send(&client, &format!("GET {MAPS}?watch=1&timeoutSeconds=1&{query}"), &[("accept", accept)], "").await;
        serde_json::Deserializer::from_slice(reply.body()).into_iter().map(Result::unwrap).collect::<Vec<Value>>()
    };
    let (resumed, rows, stream) = tokio::join!(
        watch(format!("resourceVersion={since}&allowWatchBookmarks=true"), "*/*"),
        watch(String::new(), TABLE),
        async {
            send(
                &client,
                &format!("GET {MAPS}?watch=1&timeoutSeconds=1&resourceVersion={since}"),
                &[("accept", PROTOBUF)],
                "",
            )
            .await
        },
    );
    let summary = |event: &Value| json!([event["type"], event["object"]["metadata"]["resourceVersion"]]);
    assert_eq!(resumed.iter().map(summary).collect::<Value>(), json!([["ADDED", last], ["BOOKMARK", last]]));
    assert_eq!(
        rows.iter().map(|event| event["object"]["columnDefinitions"].is_null()).collect::<Vec<_>>(),
        [false, true]
    );
    let (length, frame) = stream.body().split_first_chunk().unwrap();
    assert_eq!((u32::from_be_bytes(*length) as usize, &frame[..7]), (frame.len(), &b"\n\x05ADDED"[..]));
}

#[tokio::test]
async fn a_malformed_request_gets_a_status_and_changes_nothing() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    let before = json(&send(&client, &format!("GET {MAPS}"), &[], "").await);
    let good = r#"{"metadata": {"name": "a"}}"#;
    for (line, content_type, body, reason) in [
        ("POST ", "application/json", "{not json".to_owned(), "BadRequest"),
        ("POST ", "application/json", r#"{"kind": "Secret", "metadata": {"name": "a"}}"#.into(), "BadRequest"),
        ("POST ", "application/json", format!("{good}{}", " ".repeat(3 << 20)), "RequestEntityTooLarge"),
        ("POST ", "application/yaml", "a: [".into(), "BadRequest"),
        ("POST ", PROTOBUF, "k8s\0\x7f".into(), "BadRequest"),
        ("POST ", "text/plain", good.into(), "UnsupportedMediaType"),
        ("POST ?dryRun=Some", "application/json", good.into(), "Invalid"),
        (
            "POST ?fieldValidation=Strict",
            "application/json",
            r#"{"metadata": {"name": "a"}, "datta": 1}"#.into(),
            "BadRequest",
        ),
        ("PUT ", "application/json", good.into(), "MethodNotAllowed"),
        ("PATCH /a", "application/json", good.into(), "UnsupportedMediaType"),
        ("GET /a/b", "", String::new(), "NotFound"),
        ("GET ?labelSelector=a+in+b", "", String::new(), "BadRequest"),
        ("GET ?resourceVersionMatch=Exact", "", String::new(), "Invalid"),
        ("GET ?resourceVersion=99999999", "", String::new(), "Timeout"),
    ] {
        let reply =
            send(&client, &line.replace(' ', &format!(" {MAPS}")), &[("content-type", content_type)], body).await;
        let status = json(&reply);
        assert_eq!((&status["reason"], &status["code"]), (&json!(reason), &json!(reply.status().as_u16())), "{line}");
    }
    assert_eq!(json(&send(&client, &format!("GET {MAPS}"), &[], "").await), before);
}

#[tokio::test]
async fn a_review_has_no_url_of_its_own() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    for (name, want) in [("", 405), ("/a", 404)] {
        let line = format!("GET /apis/authentication.k8s.io/v1/tokenreviews{name}");
        assert_eq!(send(&client, &line, &[], "").await.status(), want);
    }
}

#[tokio::test]
async fn an_unknown_field_is_dropped_with_a_warning() {
    let cluster = bare().start().await.unwrap();
    let reply = send(
        &administrator(&cluster).await,
        &format!("POST {MAPS}"),
        &[],
        r#"{"metadata": {"name": "a"}, "datta": 1}"#,
    )
    .await;
    assert_eq!(
        (reply.headers()["warning"].to_str().unwrap(), &json(&reply)["datta"]),
        (r#"299 - "unknown field \"datta\"""#, &Value::Null)
    );
}

#[tokio::test]
async fn even_a_read_of_a_deprecated_kind_is_warned_of() {
    let cluster = bare().start().await.unwrap();
    let reply = send(&administrator(&cluster).await, "GET /api/v1/endpoints", &[], "").await;
    assert!(reply.headers()["warning"].to_str().unwrap().contains("v1 Endpoints is deprecated"));
}

#[tokio::test]
async fn it_says_what_it_is_and_that_it_is_well() {
    let cluster = bare().start().await.unwrap();
    let client = administrator(&cluster).await;
    assert_eq!(client.apiserver_version().await.unwrap().git_version, "v1.34.3");
    for (path, want) in [("/healthz", 200), ("/livez/ping", 200), ("/readyz?verbose", 200), ("/readyz/other", 404)] {
        assert_eq!(code(&client, &format!("GET {path}"), &[]).await, want, "{path}");
    }
}
