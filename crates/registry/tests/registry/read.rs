use std::future::poll_fn;

use coracle_api::Shape;
use coracle_api::core::v1::shape::{ConfigMap, Node, PersistentVolume, Pod};
use coracle_api::meta::v1::DeleteOptionsDraft;
use coracle_object::{Reason, Status};
use coracle_registry::{EventType, Filter, Freshness, ListOptions, Listing, Patch, WatchStart};

use crate::{Api, POD, at_once, code};

fn options<S: Shape>(api: &Api, labels: &str, fields: &str) -> Result<ListOptions, Status> {
    let filter = Filter::new(api.catalog.of::<S>(), "default", labels.parse().unwrap(), fields.parse().unwrap())?;
    Ok(ListOptions { filter, freshness: Freshness::NotOlderThan(0), limit: None, continue_token: String::new() })
}

fn page(api: &Api, token: &str) -> Result<Listing, Status> {
    let options = ListOptions { limit: Some(2), continue_token: token.into(), ..options::<ConfigMap>(api, "", "")? };
    at_once(api.registry.list(api.catalog.of::<ConfigMap>(), &options))
}

fn names(listing: &Listing) -> String {
    listing.items.iter().map(|item| item.name()).collect()
}

async fn with_maps(names: &str) -> Api {
    let api = Api::new().await;
    for name in names.chars() {
        api.create::<ConfigMap>(&format!("metadata: {{name: '{name}'}}")).await.unwrap();
    }
    api
}

#[tokio::test]
async fn pages_come_from_one_moment() {
    let api = with_maps("eacgi").await;
    let first = page(&api, "").unwrap();
    api.delete::<ConfigMap>("e", "{}").await.unwrap();
    api.create::<ConfigMap>("metadata: {name: d}").await.unwrap();
    let second = page(&api, &first.continue_token).unwrap();
    let third = page(&api, &second.continue_token).unwrap();
    let seen = [&first, &second, &third].map(|page| (names(page), page.remaining, page.revision == first.revision));
    assert_eq!(seen, [("ac".into(), Some(3), true), ("eg".into(), Some(1), true), ("i".into(), None, true)]);
    assert_eq!((third.continue_token.as_str(), code(page(&api, "junk"))), ("", 400));
}

#[tokio::test]
async fn a_token_that_has_expired_offers_one_that_goes_on_in_the_present() {
    let api = with_maps("abc").await;
    let first = page(&api, "").unwrap();
    api.registry.store().unpin(api.catalog.of::<ConfigMap>().collection, first.revision);
    for n in 0..40 {
        api.patch::<ConfigMap>("a", Patch::MERGE, &format!(r#"{{"data": {{"k": "{n}{}"}}}}"#, "x".repeat(200_000)))
            .await
            .unwrap();
    }
    let expired = page(&api, &first.continue_token).err().unwrap();
    assert_eq!(expired.reason, Reason::Expired);
    assert_eq!(names(&page(&api, &expired.details.unwrap().continue_token).unwrap()), "c");
}

#[tokio::test]
async fn selectors_choose_what_is_listed_and_deleted() {
    let api = Api::new().await;
    for (name, node) in [("a, labels: {tier: gold}", "n1"), ("b", "n2"), ("c", "''")] {
        let pod =
            POD.replace("name: p", &format!("name: {name}")).replace("spec: {", &format!("spec: {{nodeName: {node}, "));
        api.create::<Pod>(&pod).await.unwrap();
    }
    let list = |labels, fields| {
        options::<Pod>(&api, labels, fields)
            .and_then(|options| at_once(api.registry.list(api.catalog.of::<Pod>(), &options)))
    };
    let cases = [
        ("!tier", "", "bc"),
        ("", "spec.nodeName=n2", "b"),
        ("", "spec.nodeName=", "c"),
        ("tier", "metadata.name=b", ""),
    ];
    for (labels, fields, want) in cases {
        assert_eq!(names(&list(labels, fields).unwrap()), want, "{labels} {fields}");
    }
    assert_eq!(code(list("", "spec.priority=0")), 400);

    let (bound, at_once) =
        (options::<Pod>(&api, "", "spec.nodeName!=").unwrap(), DeleteOptionsDraft::from_yaml("gracePeriodSeconds: 0"));
    api.registry.delete_collection(&api.request::<Pod>(""), &bound, &at_once.unwrap()).await.unwrap();
    assert_eq!(names(&list("", "").unwrap()), "c");
}

#[tokio::test]
async fn a_watch_sees_objects_enter_and_leave_its_selector() {
    let api = with_maps("ab").await;
    let label = async |name, tier| {
        api.patch::<ConfigMap>(name, Patch::MERGE, &format!(r#"{{"metadata": {{"labels": {{"tier": "{tier}"}}}}}}"#))
            .await
            .unwrap();
    };
    label("a", "gold").await;
    let filter = options::<ConfigMap>(&api, "tier in (gold, tin)", "").unwrap().filter;
    let mut watching =
        api.registry.watch(api.catalog.of::<ConfigMap>(), filter, WatchStart::WithState(0)).await.unwrap();
    for (name, tier) in [("b", "lead"), ("b", "gold"), ("b", "tin"), ("a", "lead")] {
        label(name, tier).await;
    }
    let mut events: Vec<_> = std::iter::from_fn(|| watching.next_of_state()).collect();
    events.extend(poll_fn(|context| watching.poll_changes(context)).await.unwrap().unwrap());
    let start = watching.state_revision();
    let seen: Vec<_> = events.iter().map(|event| (event.type_, event.object.name(), event.revision - start)).collect();
    assert_eq!(
        seen,
        [
            (EventType::Added, "a", 0),
            (EventType::Added, "b", 2),
            (EventType::Modified, "b", 3),
            (EventType::Deleted, "a", 4)
        ]
    );
    assert_eq!(watching.caught_up_to(), Some(start + 4));
}

#[tokio::test]
async fn a_cluster_wide_kind_with_fields_of_its_own_is_not_selected_by_namespace() {
    let (api, fields) = (Api::bare().await, "metadata.namespace=a");
    assert_eq!(
        [code(options::<Node>(&api, "", fields)), code(options::<PersistentVolume>(&api, "", fields))],
        [400, 200]
    );
}
