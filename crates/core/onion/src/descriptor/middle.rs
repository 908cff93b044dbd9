//! The layer that gives each authorized client the *cookie*, the secret of the inner layer
//! (rend-spec-v3, [HS-DESC-FIRST-LAYER]).

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use pqntor_directory::{Item, Section, Writer, items};
use rand::CryptoRng;
use rand::seq::SliceRandom;
use zeroize::Zeroizing;

use super::cipher::{Keying, Layer};
use super::error::DescriptorError;
use super::outer::MAX_DESCRIPTOR_LEN;
use crate::client_auth::{ClientPublicKey, ClientSecretKey};
use crate::symmetric::{apply_cipher, kdf, random, same};
use crate::x25519::KeyPair;

/// Made-up entries hide the number of clients, up to a multiple of this.
const ENTRY_MULTIPLE: usize = 16;
/// Zeros hide the layer's length, up to a multiple of this.
const PADDING_MULTIPLE: usize = 10_000;

type Cookie = Zeroizing<[u8; 16]>;

/// A descriptor's middle layer, once it is decrypted.
pub struct MiddleLayer {
    /// The service's X25519 key for this descriptor's entries.
    ephemeral: [u8; 32],
    entries: Vec<Entry>,
    /// The inner layer.
    encrypted: Vec<u8>,
}

impl MiddleLayer {
    /// One step of [`SealedDescriptor::open`](super::SealedDescriptor::open), which a fuzzer could
    /// not reach through the encryption.
    pub fn parse(text: &str) -> Result<Self, DescriptorError> {
        let items = items(text, "desc-auth-type", MAX_DESCRIPTOR_LEN)?;
        let section = Section(&items);
        if section.one("desc-auth-type")?.word(0)? != "x25519" {
            return Err(DescriptorError::malformed("its kind of client authorization is unknown"));
        }
        Ok(Self {
            ephemeral: section.one("desc-auth-ephemeral-key")?.base64(0)?,
            entries: section.all("auth-client").map(Entry::read).collect::<Result<_, _>>()?,
            encrypted: section.one("encrypted")?.object(&["MESSAGE"])?,
        })
    }
}

/// Encrypts the inner layer, wraps it in this one, and encrypts that.
pub(super) fn seal(
    inner: &str,
    keying: &Keying,
    clients: &[ClientPublicKey],
    rng: &mut impl CryptoRng,
) -> Vec<u8> {
    let ephemeral = KeyPair::generate(rng);
    let cookie: Cookie = Zeroizing::new(random(rng));
    let count = clients.len().max(1).next_multiple_of(ENTRY_MULTIPLE);
    let mut entries: Vec<_> = (0..count).map(|_| Entry::made_up(rng)).collect();
    for (entry, client) in entries.iter_mut().zip(clients) {
        let keys = EntryKeys::agree(keying, &ephemeral, client.as_bytes());
        entry.fill(&keys.expect("a client's key is not of low order"), &cookie);
    }
    entries.shuffle(rng);

    let mut writer = Writer::default();
    writer.line("desc-auth-type", "x25519");
    writer.line("desc-auth-ephemeral-key", STANDARD.encode(ephemeral.public));
    entries.iter().for_each(|entry| entry.write(&mut writer));
    let cookie = if clients.is_empty() { &[] } else { &cookie[..] };
    let encrypted = keying.encrypt(Layer::Inner { cookie }, inner.into(), rng);
    writer.line("encrypted", "").object("MESSAGE", &encrypted);

    // Tor writes no final newline here.
    let mut text = writer.0.trim_end().as_bytes().to_vec();
    text.resize(text.len().next_multiple_of(PADDING_MULTIPLE), 0);
    keying.encrypt(Layer::Middle, text, rng)
}

/// Decrypts this layer and then the inner one, whose text it returns.
pub(super) fn open(
    sealed: &[u8],
    keying: &Keying,
    key: Option<&ClientSecretKey>,
) -> Result<String, DescriptorError> {
    let text = keying.decrypt(Layer::Middle, sealed);
    let text = text.ok_or_else(|| DescriptorError::malformed("the address does not decrypt it"))?;
    let MiddleLayer { ephemeral, entries, encrypted } = MiddleLayer::parse(&text)?;

    let keys = key.and_then(|key| EntryKeys::agree(keying, key.pair(), &ephemeral));
    let cookie = keys.and_then(|keys| entries.iter().find_map(|entry| entry.cookie(&keys)));
    let cookie = cookie.as_ref().map_or(&[][..], |cookie| &cookie[..]);
    let refusal = match key {
        Some(_) => DescriptorError::KeyWrong,
        None => DescriptorError::KeyMissing,
    };
    keying.decrypt(Layer::Inner { cookie }, &encrypted).ok_or(refusal)
}

/// An `auth-client` line.
struct Entry {
    client_id: [u8; 8],
    iv: [u8; 16],
    encrypted_cookie: [u8; 16],
}

/// What the service and one client share: the ID of that client's entry, and the key to it.
struct EntryKeys(Zeroizing<[u8; 8 + 32]>);

impl Entry {
    fn made_up(rng: &mut impl CryptoRng) -> Self {
        Self { client_id: random(rng), iv: random(rng), encrypted_cookie: random(rng) }
    }

    fn fill(&mut self, keys: &EntryKeys, cookie: &Cookie) {
        self.client_id.copy_from_slice(keys.client_id());
        self.encrypted_cookie = **cookie;
        apply_cipher(keys.cookie_key(), &self.iv, &mut self.encrypted_cookie);
    }

    /// The cookie, if this is the entry that `keys` belong to.
    fn cookie(&self, keys: &EntryKeys) -> Option<Cookie> {
        same(keys.client_id(), &self.client_id).then(|| {
            let mut cookie = Zeroizing::new(self.encrypted_cookie);
            apply_cipher(keys.cookie_key(), &self.iv, &mut *cookie);
            cookie
        })
    }

    fn read(item: &Item) -> Result<Self, DescriptorError> {
        let (client_id, iv) = (item.base64(0)?, item.base64(1)?);
        Ok(Self { client_id, iv, encrypted_cookie: item.base64(2)? })
    }

    fn write(&self, writer: &mut Writer) {
        let fields = [&self.client_id[..], &self.iv, &self.encrypted_cookie];
        writer.list("auth-client", &fields.map(|field| STANDARD_NO_PAD.encode(field)));
    }
}

impl EntryKeys {
    fn agree(keying: &Keying, ours: &KeyPair, theirs: &[u8; 32]) -> Option<Self> {
        Some(Self(kdf(&[&keying.subcredential.0, &*ours.agree(theirs)?])))
    }

    fn client_id(&self) -> &[u8] {
        &self.0[..8]
    }

    fn cookie_key(&self) -> &[u8] {
        &self.0[8..]
    }
}
