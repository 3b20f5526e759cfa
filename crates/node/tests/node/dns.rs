use std::net::{Ipv4Addr, SocketAddr};

use coracle_api::core::v1::ServiceDraft;
use coracle_api::discovery::v1::EndpointSliceDraft;
use coracle_node::dns::{Resolver, Service, Slice, Zone, listen};
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RData, Record};
use itertools::Itertools;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::watch;

fn zone() -> Zone {
    let service = |(name, spec): (&str, &str)| {
        let text = format!("{{metadata: {{namespace: shop, name: {name}}}, spec: {{{spec}}}}}");
        Service::of(ServiceDraft::from_yaml(&text).unwrap().view()).unwrap()
    };
    let services = [
        ("web", "clusterIPs: [10.96.0.5, 'fd00::5'], ports: [{name: http, protocol: TCP, port: 80}, {port: 81}]"),
        ("db", "clusterIP: None"),
        ("idle", "clusterIP: None"),
        ("many", "clusterIP: None"),
        ("near", "type: ExternalName, externalName: web.shop.svc.cluster.local"),
        ("far", "type: ExternalName, externalName: example.test."),
        ("loop", "type: ExternalName, externalName: loop.shop.svc.cluster.local"),
    ];
    let slice = |(service, endpoints): (&str, &str)| {
        let metadata = format!("{{namespace: shop, labels: {{kubernetes.io/service-name: {service}}}}}");
        let text = format!(
            "{{metadata: {metadata}, endpoints: [{endpoints}], ports: [{{name: sql, protocol: UDP, port: 5}}]}}"
        );
        Slice::of(EndpointSliceDraft::from_yaml(&text).unwrap().view()).unwrap()
    };
    let many = (1..=200).map(|host| format!("{{addresses: [10.2.0.{host}]}}")).join(", ");
    let slices = [
        ("db", "{addresses: [10.1.0.1], hostname: db-0}, {addresses: [10.1.0.2]}"),
        ("db", "{addresses: [10.1.0.2]}, {addresses: [10.1.0.3], conditions: {ready: false}}"),
        ("many", &many),
    ];
    Zone::new(services.map(service).iter(), slices.map(slice).iter())
}

struct Client {
    udp: UdpSocket,
    tcp: SocketAddr,
}

impl Client {
    fn question(line: &str) -> Vec<u8> {
        let (type_, name) = line.split_once(' ').unwrap();
        let name = Name::from_ascii(name.replace('@', "shop.svc.cluster.local.")).unwrap();
        Message::query().add_query(Query::query(name, type_.parse().unwrap())).to_vec().unwrap()
    }

    async fn by_udp(&self, line: &str) -> Message {
        let (question, mut answer) = (Self::question(line), [0; 4096]);
        self.udp.send(&question).await.unwrap();
        let length = self.udp.recv(&mut answer).await.unwrap();
        assert!(length <= 512 && answer[..2] == question[..2]);
        Message::from_vec(&answer[..length]).unwrap()
    }

    async fn by_tcp(&self, line: &str) -> Message {
        let (question, mut stream) = (Self::question(line), TcpStream::connect(self.tcp).await.unwrap());
        stream.write_all(&[&[0, question.len() as u8], &question[..]].concat()).await.unwrap();
        let mut answer = vec![0; stream.read_u16().await.unwrap().into()];
        stream.read_exact(&mut answer).await.unwrap();
        Message::from_vec(&answer).unwrap()
    }

    /// `@` stands for the namespace's domain.
    async fn check(&self, cases: &[(&str, &str)]) {
        for (question, want) in cases {
            let reply = self.by_udp(question).await;
            let answers = reply.answers.iter().map(|it| it.data.to_string().replace("shop.svc.cluster.local.", "@"));
            let code = format!("{:?}", reply.metadata.response_code);
            assert_eq!([code].into_iter().chain(answers.sorted()).join(", "), *want, "{question}");
        }
    }
}

/// Serves the zone, in front of a server that is down and one that gives 192.0.2.1 for any name.
async fn with_server(zone: Option<Zone>, test: impl AsyncFnOnce(Client)) {
    let bind = async || UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (udp, outside, down, client) = (bind().await, bind().await, bind().await, bind().await);
    // A socket that is connected elsewhere refuses the resolver.
    down.connect(client.local_addr().unwrap()).await.unwrap();
    client.connect(udp.local_addr().unwrap()).await.unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client { udp: client, tcp: tcp.local_addr().unwrap() };
    let servers = vec![down.local_addr().unwrap(), outside.local_addr().unwrap()];
    let resolver = Resolver::new(watch::channel(zone).1, Box::new(move || servers.clone()));
    let answer_outside = async {
        let mut packet = [0; 512];
        while let Ok((length, asker)) = outside.recv_from(&mut packet).await {
            let mut reply = Message::from_vec(&packet[..length]).unwrap().into_response();
            let name = reply.queries[0].name.clone();
            reply.add_answer(Record::from_rdata(name, 5, RData::from(Ipv4Addr::new(192, 0, 2, 1))));
            outside.send_to(&reply.to_vec().unwrap(), asker).await.unwrap();
        }
    };
    tokio::select! {
        () = test(client) => {}
        () = listen(&resolver, udp, tcp) => panic!("the server ended"),
        () = answer_outside => panic!("the outside server ended"),
    }
}

#[tokio::test]
async fn each_kind_of_name_has_its_records() {
    let cases = [
        ("A web.@", "NoError, 10.96.0.5"),
        ("AAAA WeB.shop.SVC.cluster.Local.", "NoError, fd00::5"),
        ("SRV _http._tcp.web.@", "NoError, 0 100 80 web.@"),
        ("PTR 5.0.96.10.in-addr.arpa.", "NoError, web.@"),
        ("A db.@", "NoError, 10.1.0.1, 10.1.0.2"),
        ("A db-0.db.@", "NoError, 10.1.0.1"),
        ("SRV _sql._udp.db.@", "NoError, 0 100 5 10-1-0-2.db.@, 0 100 5 db-0.db.@"),
        ("PTR 1.0.1.10.in-addr.arpa.", "NoError, db-0.db.@"),
        ("A 10-1-0-9.shop.pod.cluster.local.", "NoError, 10.1.0.9"),
        ("AAAA fd00--9.shop.pod.cluster.local.", "NoError, fd00::9"),
        ("A near.@", "NoError, 10.96.0.5, web.@"),
        ("A far.@", "NoError, 192.0.2.1, example.test."),
        ("CNAME far.@", "NoError, example.test."),
        ("TXT dns-version.cluster.local.", "NoError, 1.1.0"),
        ("A example.test.", "NoError, 192.0.2.1"),
        ("A loop.@", "ServFail"),
        ("AAAA db.@", "NoError"),
        ("A @", "NoError"),
        ("A idle.@", "NXDomain"),
        ("A example.test.@", "NXDomain"),
        ("A web.shop.pod.cluster.local.", "NXDomain"),
    ];
    with_server(Some(zone()), async |client| client.check(&cases).await).await;
}

#[tokio::test]
async fn no_name_is_denied_before_the_cluster_has_been_heard_from() {
    let cases = [("A web.@", "ServFail"), ("A example.test.", "NoError, 192.0.2.1")];
    with_server(None, async |client| client.check(&cases).await).await;
}

#[tokio::test]
async fn a_long_answer_is_cut_for_udp_and_whole_over_tcp() {
    with_server(Some(zone()), async |client| {
        let (cut, whole) = (client.by_udp("A many.@").await, client.by_tcp("A many.@").await);
        assert!(cut.metadata.truncation && !cut.answers.is_empty());
        assert_eq!((whole.metadata.truncation, whole.answers.len()), (false, 200));
    })
    .await;
}

#[tokio::test]
async fn damaged_questions_do_not_stop_the_server() {
    with_server(Some(zone()), async |client| {
        let (mut rng, vandal) = (fastrand::Rng::with_seed(1), UdpSocket::bind("127.0.0.1:0").await.unwrap());
        for _ in 0..500 {
            let mut packet = Client::question("SRV _sql._udp.db.@");
            let position = rng.usize(..packet.len());
            packet[position] = rng.u8(..);
            packet.truncate(rng.usize(..packet.len() * 4));
            vandal.send_to(&packet, client.udp.peer_addr().unwrap()).await.unwrap();
            client.check(&[("A web.@", "NoError, 10.96.0.5")]).await;
        }
    })
    .await;
}
