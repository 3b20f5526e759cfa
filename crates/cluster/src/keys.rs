//! The secrets that make a cluster the same one after a restart.

use coracle_identity::SigningKey;
use coracle_store::Folder;
use rcgen::KeyPair;

use crate::Error;
use crate::authority::Authority;

const AUTHORITY: &str = "authority.pem";
const TOKEN_KEY: &str = "service-accounts.pem";

type Unreadable = Box<dyn std::error::Error>;

pub(crate) struct Keys {
    pub(crate) authority: Authority,
    /// A cluster that is not kept makes this one only if it needs it.
    pub(crate) for_tokens: Option<SigningKey>,
}

impl Keys {
    pub(crate) fn generate() -> Result<Self, Error> {
        Ok(Self { authority: Authority::generate()?, for_tokens: None })
    }

    pub(crate) fn kept_in(folder: &Folder) -> Result<Self, Error> {
        if folder.is_new() {
            let token_key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(Error::new)?.serialize_pem();
            let made = [(AUTHORITY, Authority::generate()?.to_pem()), (TOKEN_KEY, token_key)];
            // A folder that has only served beside etcd has keys, and yet no database.
            for (file, text) in made.into_iter().filter(|(file, _)| !folder.file(file).exists()) {
                folder.write(file, text.as_bytes()).map_err(|cause| Error::new(folder.unusable(cause)))?;
            }
        }
        let token_key = |text: &str| Ok(SigningKey::read_pem(text.as_bytes())?);
        Ok(Self {
            authority: read(folder, AUTHORITY, Authority::from_pem)?,
            for_tokens: Some(read(folder, TOKEN_KEY, token_key)?),
        })
    }
}

fn read<T>(folder: &Folder, file: &str, parse: fn(&str) -> Result<T, Unreadable>) -> Result<T, Error> {
    let parsed = std::fs::read_to_string(folder.file(file)).map_err(Unreadable::from).and_then(|text| parse(&text));
    parsed.map_err(|cause| Error::new(folder.damaged(format_args!("its file `{file}` cannot be read: {cause}"))))
}
