//! The messages of the introduction and the rendezvous. No made-up one may pass as authentic.

#![no_main]

use std::sync::LazyLock;

use pqntor_cell::create::NextHop;
use pqntor_onion::{
    Address, ClientHandshake, Contact, Cookie, EstablishIntro, IntroEstablished, IntroKeys,
    IntroRequest, Introduce, IntroduceAck, Rendezvous1, ServiceKeys, Subcredential,
};
use rand::SeedableRng;
use rand::rngs::StdRng;

static ADDRESS: LazyLock<Address> = LazyLock::new(|| ServiceKeys::from_seed(&[1; 32]).address());
static KEYS: LazyLock<IntroKeys> =
    LazyLock::new(|| IntroKeys::generate(&mut StdRng::seed_from_u64(0)));
const SUBCREDENTIAL: Subcredential = Subcredential([1; 32]);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = (IntroEstablished::parse(data), IntroduceAck::parse(data), Introduce::parse(data));
    let _ = (Cookie::parse(data), Rendezvous1::parse(data));
    assert!(EstablishIntro::verify(data, &[1; 20]).is_err());
    assert!(KEYS.open(&ADDRESS, &[SUBCREDENTIAL], data).is_err());

    // Any visitor can encrypt what he likes, so the service must bear any request.
    let Ok(request) = IntroRequest::parse(data) else { return };
    let relay = NextHop { addresses: Vec::new(), rsa_id: [1; 20], ed25519_id: None };
    let (point, rng) =
        (KEYS.intro_point(Contact::new(&relay, [1; 32])), &mut StdRng::seed_from_u64(1));
    if let Ok((client, body)) =
        ClientHandshake::start(&ADDRESS, &SUBCREDENTIAL, &point, &request, rng)
    {
        assert_eq!(KEYS.open(&ADDRESS, &[SUBCREDENTIAL], &body).unwrap().request, request);
        assert!(client.finish(data).is_err());
    }
});
