//! The authority's keys, and the documents that they sign.

use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use pqntor_directory::{
    Cache, Error, Flavor, Issuer, Lifetime, Listing, Query, SharedRandom, Trust,
    UnverifiedConsensus,
};
use pqntor_host::{Random, Store};
use pqntor_identity::RsaId;
use pqntor_relay::keys::Identity;

use crate::keys::AuthorityKeys;
use crate::settings::Settings;

pub(crate) struct Signer {
    pub identity: Arc<Identity>,
    v3ident: RsaId,
    dir_port: u16,
    store: Store,
    random: Random,
    rotating: Mutex<Rotating>,
}

struct Rotating {
    keys: AuthorityKeys,
    /// The log has said that the next key cannot be stored.
    is_stuck: bool,
}

impl Signer {
    pub fn new(
        identity: Arc<Identity>,
        keys: AuthorityKeys,
        dir_port: u16,
        store: Store,
        random: Random,
    ) -> Self {
        let (v3ident, rotating) = (keys.v3ident(), Mutex::new(Rotating { keys, is_stuck: false }));
        Self { identity, v3ident, dir_port, store, random, rotating }
    }

    /// Its identity as a relay.
    pub fn id(&self) -> RsaId {
        self.identity.ids().rsa
    }

    pub fn trust(&self) -> Trust {
        let pq_keys = Some([self.identity.ids().pq].into());
        Trust { authorities: [self.v3ident].into(), pq_keys }
    }

    /// Other nodes have probably been given the same lines, and would refuse every consensus.
    pub fn check_torrc(&self, settings: &Settings) {
        let (ids, v3ident) = (self.identity.ids(), self.v3ident);
        let is_named = settings.lines.iter().any(|line| {
            (line.fingerprint, line.v3_identity) == (ids.rsa, v3ident)
                && line.pq_id.is_none_or(|pinned| pinned == ids.pq)
        });
        if !is_named {
            tracing::warn!(
                "The DirAuthority and PQAuthority lines do not name this authority's keys: \
                 it has v3ident={v3ident}, the fingerprint {} and the PQ key {}",
                ids.rsa,
                ids.pq
            );
        }
    }

    /// Adds a consensus of each flavour to `cache`, which checks them as any client will.
    /// `listings` include the authority's own. This blocks, and replaces the signing key if due.
    pub fn sign(
        &self,
        cache: &mut Cache,
        settings: &Settings,
        lifetime: Lifetime,
        shared_random: SharedRandom,
        listings: &[Listing],
    ) -> Result<(), Error> {
        let own = listings.iter().find(|listing| listing.descriptor.rsa_id == self.id());
        let own = own.ok_or(Error::Unpublishable("the authority has no descriptor of its own"))?;
        let Rotating { keys, is_stuck } = &mut *self.rotating.lock();
        let rotated = keys.rotate(&self.store, &self.random, lifetime.valid_after);
        match (mem::replace(is_stuck, rotated.is_err()), rotated) {
            (false, Err(cause)) => tracing::warn!("The signing key stays as it is: {cause}"),
            (true, Ok(())) => tracing::info!("The signing key can be stored again."),
            _ => {}
        }
        let (signing, certificate) =
            keys.signing_key(lifetime.valid_after, lifetime.usable_until)?;
        let issuer = Issuer {
            nickname: &settings.nickname,
            contact: settings.contact.as_deref(),
            or_address: own.descriptor.addresses[0],
            dir_port: self.dir_port,
            v3_identity: self.v3ident,
            signing,
            pq: &self.identity.hybrid,
            shared_random,
        };
        for flavor in [Flavor::Microdesc, Flavor::Ns] {
            let text = issuer.sign(flavor, lifetime, listings);
            let consensus = UnverifiedConsensus::parse(&text, flavor)?;
            if cache.missing_certificates(&consensus).is_some() {
                cache.add(&Query::AllCertificates, certificate.text())?;
            }
            cache.adopt(cache.verify(consensus)?);
        }
        cache.add_listings(listings);
        Ok(())
    }
}
