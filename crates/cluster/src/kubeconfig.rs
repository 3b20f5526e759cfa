use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::authority::{Authority, Issued};

pub(crate) fn render(url: &str, authority: &Authority, user: &Issued) -> String {
    let [authority, certificate, key] =
        [&authority.certificate_pem, &user.certificate.pem(), &user.key.serialize_pem()]
            .map(|pem| STANDARD.encode(pem));
    format!(
        "\
apiVersion: v1
kind: Config
current-context: coracle
contexts:
- name: coracle
  context: {{cluster: coracle, user: coracle}}
clusters:
- name: coracle
  cluster:
    server: {url}
    certificate-authority-data: {authority}
users:
- name: coracle
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
"
    )
}
