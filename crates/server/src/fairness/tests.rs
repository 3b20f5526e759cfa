use bytes::Bytes;
use coracle_api::core::v1::shape::ConfigMap;
use coracle_api::flowcontrol::v1::shape::{FlowSchema, PriorityLevelConfiguration};
use coracle_api::{Draft, Shape};
use coracle_registry::Request;
use futures_util::future::{join_all, pending, ready};
use futures_util::{FutureExt, StreamExt, stream};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::*;
use crate::response;
use crate::testing::{self, with_route};

const MAPS: &str = "GET /api/v1/configmaps";
const LEASE: &str = "PUT /apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/a";
const NODE: &str = "system:node:a,system:nodes";
const SECOND: Duration = Duration::from_secs(1);

/// The levels of a new cluster, on one thread.
struct Door(Arc<Fairness>);

/// A name and groups, with commas between.
fn user(text: &str) -> User {
    User::authenticated(text.split(',').next().unwrap(), text.split(',').skip(1))
}

async fn taking(time: Duration) -> Response {
    sleep(time).await;
    response::text(200, "")
}

async fn codes(requests: impl IntoIterator<Item = JoinHandle<Response>>) -> Vec<u16> {
    join_all(requests).await.into_iter().map(|response| response.unwrap().status().as_u16()).collect()
}

impl Door {
    async fn new(concurrency: Concurrency) -> Self {
        let registry = testing::registry();
        registry.bootstrap().await.unwrap();
        Self(Arc::new(Fairness::new(&registry, concurrency)))
    }

    /// Sends all that `ann` and `bob` ask to a level with one share.
    async fn with_level(limits: &str) -> Self {
        let door = Self::new(Concurrency::default()).await;
        let limits = format!("{{nominalConcurrencyShares: 1, {limits}}}");
        door.create::<PriorityLevelConfiguration>("", "own", &format!("spec: {{type: Limited, limited: {limits}}}"))
            .await;
        let subjects = "[{kind: User, user: {name: ann}}, {kind: User, user: {name: bob}}]";
        let all = "{verbs: ['*'], apiGroups: ['*'], resources: ['*'], clusterScope: true}";
        let rules =
            format!("distinguisherMethod: {{type: ByUser}}, rules: [{{subjects: {subjects}, resourceRules: [{all}]}}]");
        for (name, level) in [("dangling", "missing"), ("own", "own")] {
            let spec = format!("spec: {{priorityLevelConfiguration: {{name: {level}}}, {rules}}}");
            door.create::<FlowSchema>("", name, &spec).await;
        }
        door
    }

    async fn create<S: Shape>(&self, namespace: &str, name: &str, fields: &str) {
        let (catalog, admin) = (self.0.registry.catalog(), user("admin,system:masters"));
        let object = Draft::<S>::from_yaml(&format!("{{metadata: {{name: {name}}}, {fields}}}")).unwrap().into_map();
        let request = Request::new(catalog.of::<S>(), namespace, "", &admin, "test");
        self.0.registry.create(&request, object).await.unwrap();
    }

    fn send(
        &self,
        who: &str,
        line: &'static str,
        work: impl Future<Output = Response> + Send + 'static,
    ) -> JoinHandle<Response> {
        let (fairness, user) = (self.0.clone(), user(who));
        tokio::spawn(async move {
            let (method, url) = line.split_once(' ').unwrap();
            let (path, query) = url.split_once('?').unwrap_or((url, ""));
            let query = Query::parse(query);
            fairness.serve(&user, &Route::of(&method.parse().unwrap(), path, &query), &query, pin!(work)).await
        })
    }

    fn classify(&self, who: &str, line: &str) -> (Arc<Class>, usize) {
        with_route(line, |route, query| self.0.classify(&user(who), route, query, Instant::now()))
    }

    /// The value of the one series that has all these words.
    fn metric(&self, words: &[&str]) -> usize {
        let mut page = Page::default();
        self.0.report(&mut page);
        let text = page.into_text().unwrap();
        let line = text.lines().find(|line| !line.starts_with('#') && words.iter().all(|word| line.contains(word)));
        line.map_or(0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
    }
}

#[tokio::test]
async fn the_first_schema_that_matches_and_has_a_level_decides() {
    let door = Door::with_level("limitResponse: {type: Reject}").await;
    for (who, line, want) in [
        ("ann,system:masters", MAPS, "exempt"),
        ("ann", MAPS, "own"),
        ("ann", "GET /api/v1/namespaces/a/configmaps", "global-default"),
        ("system:anonymous", "GET /readyz/etcd", "probes"),
        ("system:anonymous", "GET /readyzed", "global-default"),
        (NODE, LEASE, "system-node-high"),
        (NODE, "PATCH /api/v1/nodes/a/status", "system-node-high"),
        (NODE, "GET /api/v1/nodes/a/other", "system-nodes"),
        ("system:serviceaccount:kube-system:a", LEASE, "system-leader-election"),
        ("system:serviceaccount:kube-system:a", MAPS, "kube-system-service-accounts"),
        ("system:serviceaccount:kube-systems:a,system:serviceaccounts", MAPS, "service-accounts"),
    ] {
        assert_eq!(door.classify(who, line).0.schema, want, "{who} {line}");
    }
}

#[tokio::test]
async fn a_list_takes_seats_by_its_size() {
    let door = Door::new(Concurrency::default()).await;
    for name in ["a", "b", "c"] {
        door.create::<ConfigMap>("default", name, &format!("data: {{k: {}}}", "x".repeat(350_000))).await;
    }
    let seats = |who, query| door.classify(who, &format!("{MAPS}?{query}")).1;
    let queries = ["", "limit=1", "fieldSelector=metadata.name%3Da", "watch", "watch&sendInitialEvents"];
    assert_eq!(queries.map(|query| seats("ann", query)), [8, 3, 1, 1, 8]);
    assert_eq!(seats("ann,system:masters", ""), 10);
}

#[tokio::test]
async fn a_flood_that_waits_is_shed_and_holds_up_neither_another_user_nor_a_lease() {
    let door = Door::new(Concurrency::default()).await;
    tokio::time::pause();
    let flood = Vec::from_iter((0..1000).map(|_| door.send("ann", MAPS, taking(SECOND))));
    sleep(SECOND / 2).await;
    let (began, seats) = (Instant::now(), door.metric(&["current_limit_seats", "global-default"]));
    assert_eq!(door.metric(&["current_inqueue_requests", "global-default"]), 6 * 50);

    let other = door.send("bob", MAPS, taking(Duration::ZERO));
    assert_eq!(codes([door.send(NODE, LEASE, async { response::text(200, "") })]).await, [200]);
    assert_eq!(began.elapsed(), Duration::ZERO);
    assert_eq!((codes([other]).await, began.elapsed() < SECOND), (vec![200], true));

    let flood = codes(flood).await;
    assert_eq!(flood.iter().filter(|code| **code == 200).count(), seats + 6 * 50);
    assert_eq!(door.metric(&["rejected_requests_total", "queue-full"]), 1000 - seats - 6 * 50);
}

/// Such work never holds two seats at once. The order of events does not depend on how long it really takes.
#[tokio::test]
async fn a_flood_that_only_computes_holds_up_neither_another_user_nor_a_lease() {
    for flooder in ["ann", "ann,system:masters"] {
        let (door, done) = (Door::new(Concurrency::default()).await, Arc::new(Mutex::new(Vec::new())));
        let send = |who: &'static str, line| {
            let done = done.clone();
            door.send(who, line, async move {
                std::thread::sleep(Duration::from_millis(if who == flooder { 1 } else { 0 }));
                done.lock().push(who);
                response::text(200, "")
            })
        };
        let mut all = Vec::from_iter((0..40).map(|_| send(flooder, MAPS)));
        all.extend([send("bob", MAPS), send("bob,system:masters", MAPS), send(NODE, LEASE)]);
        assert_eq!(codes(all).await, [200; 43]);
        assert_eq!(done.lock()[5..], [flooder; 38]);
    }
}

#[tokio::test]
async fn a_request_waits_a_quarter_of_its_timeout_and_one_that_leaves_is_counted() {
    let door = Door::with_level("borrowingLimitPercent: 0, limitResponse: {type: Queue, queuing: {}}").await;
    tokio::time::pause();
    let (_seated, leaving) = ([(); 3].map(|()| door.send("ann", MAPS, pending())), door.send("ann", MAPS, pending()));
    for (line, seconds) in [(MAPS, 15), ("GET /api/v1/configmaps?timeout=8s", 2)] {
        let began = Instant::now();
        let refusal = door.send("ann", line, pending());
        sleep(SECOND).await;
        leaving.abort();
        let refusal = refusal.await.unwrap();
        assert_eq!((refusal.status().as_u16(), began.elapsed().as_secs()), (429, seconds));
        assert_eq!(refusal.headers()["retry-after"], "1");
    }
    assert_eq!(["time-out", "cancelled"].map(|reason| door.metric(&["rejected_requests_total", reason])), [2, 1]);
}

#[tokio::test]
async fn a_level_that_is_kept_waiting_borrows_and_later_gives_back() {
    let door = Door::with_level("limitResponse: {type: Queue, queuing: {}}").await;
    tokio::time::pause();
    let seated = || door.metric(&["current_executing_requests", "\"own\""]);
    let flood = Vec::from_iter((0..100).map(|_| door.send("ann", MAPS, taking(SECOND * 12))));
    sleep(SECOND * 9).await;
    assert!(seated() < 10);
    sleep(SECOND * 2).await;
    assert_eq!((seated(), codes(flood).await), (100, vec![200; 100]));
    for _ in 0..2 {
        sleep(SECOND * 11).await;
        door.classify("ann", MAPS);
    }
    assert!(door.metric(&["current_limit_seats", "\"own\""]) < 10);
}

#[tokio::test]
async fn a_list_keeps_its_seat_until_it_is_sent_or_given_up_and_a_watch_until_it_has_caught_up() {
    let door = Door::new(Concurrency::default()).await;
    tokio::time::pause();
    let chunks = || stream::repeat(Ok(Bytes::from_static(b"a"))).take(5);
    let seated = || door.metric(&["current_executing_requests", "global-default"]);
    let reply = async |response| door.send("ann", MAPS, async { response }).await.unwrap().into_body();
    let (list, unread) =
        (reply(response::streamed("a/b", chunks())).await, reply(response::text(200, vec![0; 1 << 20])).await);
    let mut watch = reply(response::streamed("a/b", chunks().chain(stream::pending()))).await.into_data_stream();
    sleep(SECOND).await;
    assert_eq!(seated(), 3);
    assert_eq!(list.collect().await.unwrap().to_bytes(), "aaaaa");
    assert_eq!(watch.by_ref().take(5).count().await, 5);
    sleep(SECOND).await;
    assert_eq!(seated(), 1);
    sleep(SECOND * 60).await;
    assert_eq!((seated(), unread.collect().await.is_err()), (0, true));
    assert!(tokio::time::timeout(SECOND, watch.next()).await.is_err());
}

#[tokio::test]
async fn slow_readers_make_way_for_another_user_but_not_for_their_own() {
    let door = Door::new(Concurrency::default()).await;
    tokio::time::pause();
    let read_slowly = |_| {
        let chunks = stream::repeat(Ok(Bytes::from_static(b"a"))).take(40);
        let reply = door.send("ann", MAPS, async { response::streamed("a/b", chunks) });
        tokio::spawn(async {
            let chunks = reply.await.unwrap().into_body().into_data_stream();
            chunks.then(|chunk| sleep(SECOND).map(move |()| chunk.is_ok())).all(ready).await
        })
    };
    let readers = Vec::from_iter((0..100).map(read_slowly));
    sleep(SECOND * 6).await;
    assert!(!readers.iter().any(JoinHandle::is_finished));
    assert_eq!(codes([door.send("bob", "GET /api?timeout=12s", taking(Duration::ZERO))]).await, [200]);
    let are_whole = Vec::from_iter(join_all(readers).await.into_iter().map(Result::unwrap));
    assert!(are_whole.contains(&false) && are_whole.contains(&true));
}

#[tokio::test]
async fn slow_senders_make_way_for_another_user_except_for_the_first_few() {
    let door = Door::with_level("borrowingLimitPercent: 0, limitResponse: {type: Queue, queuing: {}}").await;
    tokio::time::pause();
    let send_slowly = |_| {
        let fairness = door.0.clone();
        door.send("ann", "POST /api/v1/namespaces", async move {
            let (query, body) = (Query::parse(""), sleep(SECOND * 8).map(Ok));
            let route = Route::of(&http::Method::POST, "/api/v1/namespaces", &query);
            let received = fairness.receive(&user("ann"), &route, &query, body).await;
            response::text(received.map_or_else(|refusal| refusal.code, |()| 200), "")
        })
    };
    door.classify("ann", MAPS).0.level.seats.set_limit(6);
    for (who, want) in [("bob", [200, 200, 200, 200, 429]), ("ann", [200; 5])] {
        let senders = Vec::from_iter((0..6).map(send_slowly));
        sleep(SECOND).await;
        assert_eq!(codes([door.send(who, MAPS, taking(Duration::ZERO))]).await, [200]);
        let mut answered = codes(senders).await;
        answered.sort();
        assert_eq!([&answered[..4], &answered[5..]].concat(), want);
    }
}

#[tokio::test]
async fn one_users_lists_end_one_after_another_so_that_seats_come_free() {
    let (door, made) = (Door::new(Concurrency::default()).await, Arc::new(Mutex::new(Vec::new())));
    let read = async |list| {
        let made = made.clone();
        let chunks = stream::iter(0..4).map(move |_| {
            std::thread::sleep(Duration::from_millis(1));
            made.lock().push(list);
            Ok(Bytes::from_static(b"a"))
        });
        let reply = door.send("ann", MAPS, async { response::streamed("a/b", chunks) }).await.unwrap();
        reply.into_body().collect().await.unwrap().to_bytes()
    };
    assert_eq!(join_all((0..10).map(read)).await, ["aaaa"; 10]);
    assert!(made.lock().iter().rposition(|list| *list == 0) < Some(20));
}

#[tokio::test]
async fn a_panic_gives_back_its_seat_and_its_turn() {
    let door = Door::new(Concurrency::default()).await;
    assert!(door.send("ann", MAPS, async { panic!("as the test asked") }).await.is_err());
    assert_eq!(codes([door.send("ann", MAPS, taking(Duration::ZERO))]).await, [200]);
    assert_eq!(door.metric(&["current_executing_requests", "global-default"]), 0);
}

#[tokio::test]
async fn without_priorities_reads_and_writes_each_have_a_limit() {
    let door = Door::new(Concurrency { reads: 1, writes: 2, has_priorities: false }).await;
    let requests = [
        ("ann", MAPS),
        ("bob", MAPS),
        ("bob", "GET /api/v1/configmaps?watch"),
        ("bob", "GET /api/v1/namespaces/a/pods/b/log"),
        ("bob,system:masters", MAPS),
        (NODE, LEASE),
        (NODE, LEASE),
        (NODE, LEASE),
    ];
    tokio::time::pause();
    let sent = requests.map(|(who, line)| door.send(who, line, taking(SECOND)));
    assert_eq!(codes(sent).await, [200, 429, 200, 200, 200, 200, 200, 429]);
}
