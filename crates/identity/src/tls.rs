use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::{self, kx_group};

/// What every TLS connection is made with. Like Go it offers X25519 first, where rustls would offer P-384, which costs
/// each side some twenty times as much.
#[expect(deprecated, reason = "it lacks post-quantum key exchange; ARCHITECTURE.md says why it is chosen")]
pub fn tls_provider() -> CryptoProvider {
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    CryptoProvider { kx_groups, ..ring::default_provider() }
}
