//! The authority's keys, and the documents that they sign.

use std::sync::Arc;

use pqntor_directory::{
    Cache, Certificate, Error, Flavor, Issuer, Lifetime, Listing, Query, Trust, UnverifiedConsensus,
};
use pqntor_identity::RsaId;
use pqntor_relay::keys::Identity;

use crate::keys::AuthorityKeys;
use crate::settings::Settings;

pub(crate) struct Signer {
    pub identity: Arc<Identity>,
    pub keys: AuthorityKeys,
    pub dir_port: u16,
}

impl Signer {
    /// Its identity as a relay.
    pub fn id(&self) -> RsaId {
        self.identity.ids().rsa
    }

    pub fn trust(&self) -> Trust {
        let pq_keys = Some([self.identity.ids().pq].into());
        Trust { authorities: [self.keys.v3ident()].into(), pq_keys }
    }

    /// Other nodes have probably been given the same lines, and would refuse every consensus.
    pub fn check_torrc(&self, settings: &Settings) {
        let (ids, v3ident) = (self.identity.ids(), self.keys.v3ident());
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
    /// `listings` include the authority's own.
    pub fn sign(
        &self,
        cache: &mut Cache,
        settings: &Settings,
        lifetime: Lifetime,
        listings: &[Listing],
    ) -> Result<(), Error> {
        let own = listings.iter().find(|listing| listing.descriptor.rsa_id == self.id());
        let own = own.ok_or(Error::Unpublishable("the authority has no descriptor of its own"))?;
        let issuer = Issuer {
            nickname: &settings.nickname,
            contact: settings.contact.as_deref(),
            or_address: own.descriptor.addresses[0],
            dir_port: self.dir_port,
            v3_identity: self.keys.v3ident(),
            signing: &self.keys.signing,
            pq: &self.identity.hybrid,
        };
        for flavor in [Flavor::Microdesc, Flavor::Ns] {
            let text = issuer.sign(flavor, lifetime, listings);
            let consensus = UnverifiedConsensus::parse(&text, flavor)?;
            if cache.missing_certificates(&consensus).is_some() {
                let AuthorityKeys { identity, signing } = &self.keys;
                let certificate = Certificate::sign(identity, signing, lifetime.valid_after)?;
                cache.add(&Query::AllCertificates, certificate.text())?;
            }
            cache.adopt(cache.verify(consensus)?);
        }
        cache.add_listings(listings);
        Ok(())
    }
}
