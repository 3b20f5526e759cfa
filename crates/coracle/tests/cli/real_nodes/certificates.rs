//! A kubelet's two certificates.

use std::fs;
use std::time::Duration;

use rcgen::{CertificateParams, DnType, Issuer, KeyPair, date_time_ymd};

use super::lab::{Lab, Machine, eventually};

const CURRENT: &str = "/var/lib/kubelet/pki/kubelet-{client,server}-current.pem";

/// Gives a stopped machine certificates that are in the last hour of a long life.
pub(super) fn age(lab: &Lab, machine: &Machine) {
    let authority = pem::parse_many(fs::read(lab.home.path("data/authority.pem")).unwrap()).unwrap();
    let [certificate, key] = [0, 1].map(|index| pem::encode(&authority[index]));
    let issuer = Issuer::from_ca_cert_pem(&certificate, KeyPair::from_pem(&key).unwrap()).unwrap();
    let mut params = CertificateParams::new([machine.name.clone(), machine.name.replace('n', "10.200.0.")]).unwrap();
    params.distinguished_name.push(DnType::CommonName, format!("system:node:{}", machine.name));
    params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    let now: u64 = lab.outside("date +%s").parse().unwrap();
    params.not_after = date_time_ymd(1970, 1, 1) + Duration::from_secs(now + 3600);
    let key = KeyPair::generate().unwrap();
    let aged = params.signed_by(&key, &issuer).unwrap().pem() + &key.serialize_pem();
    lab.home.write(&format!("{}/aged.pem", machine.name), aged);
    machine.run(&format!("tee {CURRENT} <{}/aged.pem", machine.name));
}

pub(super) fn until_renewed(lab: &Lab, machine: &Machine) {
    let name = &machine.name;
    let still_aged = format!("for each in {CURRENT}; do if cmp -s $each {name}/aged.pem; then echo $each; fi; done");
    eventually(|| match machine.run(&still_aged) {
        aged if aged.is_empty() => Ok(()),
        aged => Err(format!("{name} to renew {aged}")),
    });
    lab.until(&format!("kubectl exec client-{name} -- echo reached"), "reached\n");
}
