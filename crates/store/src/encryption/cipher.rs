//! The three ciphers. Each writes a random nonce, and then what it makes of the value.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::consts::U12;
use aes::cipher::typenum::Unsigned;
use aes::cipher::{BlockCipher, BlockDecryptMut, BlockEncryptMut, InnerIvInit, KeyInit};
use aes::{Aes128, Aes192, Aes256};
use aes_gcm::AesGcm;
use aes_gcm::aead::{Aead, Payload};
use crypto_secretbox::XSalsa20Poly1305;
use ring::rand::{SecureRandom, SystemRandom};

pub(super) trait Cipher: Send + Sync {
    fn nonce_size(&self) -> usize;
    fn encrypt_with(&self, nonce: &[u8], plain: &[u8], place: &[u8]) -> Option<Vec<u8>>;
    fn decrypt_with(&self, nonce: &[u8], encrypted: &[u8], place: &[u8]) -> Option<Vec<u8>>;

    fn encrypt(&self, plain: &[u8], place: &[u8]) -> Option<Vec<u8>> {
        let mut value = vec![0; self.nonce_size()];
        SystemRandom::new().fill(&mut value).ok()?;
        value.extend(self.encrypt_with(&value, plain, place)?);
        Some(value)
    }

    fn decrypt(&self, value: &[u8], place: &[u8]) -> Option<Vec<u8>> {
        let (nonce, encrypted) = value.split_at_checked(self.nonce_size())?;
        self.decrypt_with(nonce, encrypted, place)
    }
}

/// Makes a cipher of a secret, or says which sizes that may have.
pub(super) type Keying = fn(&[u8]) -> Result<Box<dyn Cipher>, &'static str>;

const AES_SIZES: &str = "16, 24 or 32";

pub(super) fn aes_gcm(secret: &[u8]) -> Result<Box<dyn Cipher>, &'static str> {
    keyed(secret, Gcm::<AesGcm<Aes128, U12>>)
        .or_else(|| keyed(secret, Gcm::<AesGcm<Aes192, U12>>))
        .or_else(|| keyed(secret, Gcm::<AesGcm<Aes256, U12>>))
        .ok_or(AES_SIZES)
}

pub(super) fn aes_cbc(secret: &[u8]) -> Result<Box<dyn Cipher>, &'static str> {
    keyed(secret, Cbc::<Aes128>)
        .or_else(|| keyed(secret, Cbc::<Aes192>))
        .or_else(|| keyed(secret, Cbc::<Aes256>))
        .ok_or(AES_SIZES)
}

pub(super) fn secretbox(secret: &[u8]) -> Result<Box<dyn Cipher>, &'static str> {
    keyed(secret, Secretbox).ok_or("32")
}

fn keyed<K: KeyInit, C: Cipher + 'static>(secret: &[u8], cipher: fn(K) -> C) -> Option<Box<dyn Cipher>> {
    Some(Box::new(cipher(K::new_from_slice(secret).ok()?)))
}

/// The only one that binds a value to its place.
struct Gcm<A>(A);

impl<A: Aead + Send + Sync> Cipher for Gcm<A> {
    fn nonce_size(&self) -> usize {
        A::NonceSize::USIZE
    }

    fn encrypt_with(&self, nonce: &[u8], plain: &[u8], place: &[u8]) -> Option<Vec<u8>> {
        self.0.encrypt(nonce.into(), Payload { msg: plain, aad: place }).ok()
    }

    fn decrypt_with(&self, nonce: &[u8], encrypted: &[u8], place: &[u8]) -> Option<Vec<u8>> {
        self.0.decrypt(nonce.into(), Payload { msg: encrypted, aad: place }).ok()
    }
}

/// It authenticates nothing, so now and then a wrong key gives noise and no error.
struct Cbc<B>(B);

impl<B: BlockCipher + BlockEncryptMut + BlockDecryptMut + Clone + Send + Sync> Cipher for Cbc<B> {
    fn nonce_size(&self) -> usize {
        B::block_size()
    }

    fn encrypt_with(&self, nonce: &[u8], plain: &[u8], _: &[u8]) -> Option<Vec<u8>> {
        Some(cbc::Encryptor::inner_iv_init(self.0.clone(), nonce.into()).encrypt_padded_vec_mut::<Pkcs7>(plain))
    }

    fn decrypt_with(&self, nonce: &[u8], encrypted: &[u8], _: &[u8]) -> Option<Vec<u8>> {
        cbc::Decryptor::inner_iv_init(self.0.clone(), nonce.into()).decrypt_padded_vec_mut::<Pkcs7>(encrypted).ok()
    }
}

struct Secretbox(XSalsa20Poly1305);

impl Cipher for Secretbox {
    fn nonce_size(&self) -> usize {
        XSalsa20Poly1305::NONCE_SIZE
    }

    fn encrypt_with(&self, nonce: &[u8], plain: &[u8], _: &[u8]) -> Option<Vec<u8>> {
        self.0.encrypt(nonce.into(), plain).ok()
    }

    fn decrypt_with(&self, nonce: &[u8], encrypted: &[u8], _: &[u8]) -> Option<Vec<u8>> {
        self.0.decrypt(nonce.into(), encrypted).ok()
    }
}
