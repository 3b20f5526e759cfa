//! The authority that servers share, in the forms in which kubeadm and openssl write one.

use super::*;

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn an_rsa_or_bare_elliptic_authority_signs_for_servers_and_requests() {
    isolate(async {
        let (site, _etcd) = (Site::new(), Etcd::alone(""));
        let openssl = |line: &str| site.0.run("openssl", line);
        let request = STANDARD.encode(openssl("req -new -key leaf.key -subj /CN=ann"));
        for (n, make_key) in ["genrsa -traditional", "ecparam -genkey -name prime256v1"].into_iter().enumerate() {
            site.0.write("ca.key", openssl(make_key));
            openssl("req -x509 -key ca.key -subj /CN=kubernetes -out ca.crt");
            let server = site.coracle(1, "--nodes=0");
            assert_eq!(server.log().contains("another certificate authority"), n > 0);

            let (name, signer) = (format!("r{n}"), "kubernetes.io/kube-apiserver-client");
            let spec = json!({"request": request, "signerName": signer, "usages": ["client auth"]});
            let mut asked = server.create(REQUESTS, &json!({"metadata": {"name": name}, "spec": spec})).await;
            asked["status"] = json!({"conditions": [{"type": "Approved", "status": "True"}]});
            server.expect(200, "PUT", &format!("{REQUESTS}/{name}/approval"), &asked).await;
            let issued = async || server.get(&format!("{REQUESTS}/{name}")).await["status"]["certificate"].take();
            eventually("it is signed", async || issued().await.is_string()).await;
            site.0.write("ann.crt", STANDARD.decode(issued().await.as_str().unwrap()).unwrap());
            openssl("verify -CAfile ca.crt ann.crt");
            server.stop();
        }
    });
}

#[test]
fn an_authority_that_cannot_sign_is_refused_by_name() {
    let site = Site::new();
    for (certificate, key, cause) in [
        ("ca.crt", "leaf.key", "ca.crt: it is not for the key"),
        ("leaf.crt", "leaf.key", "leaf.crt: it is not an authority's"),
        ("ca.key", "ca.crt", "ca.crt: it holds no private key"),
    ] {
        let flags = format!("--ephemeral --cluster-signing-cert-file={certificate} --cluster-signing-key-file={key}");
        assert!(site.refusal(&flags).contains(cause), "{cause}");
    }
}
