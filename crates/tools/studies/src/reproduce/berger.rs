//! The claims of “Post-Quantum Migration of the Tor Application”.

use super::Results;
use super::finding::{Finding, Test, at_least, at_most, over};
use crate::handshake::RECIPE;
use crate::kems::ML_KEM_512;

pub fn findings(results: &Results) -> Vec<Finding> {
    let exchange = |kem| results.exchange_us(kem);
    let beside_x25519 = |kem| over(exchange(kem), exchange("X25519"));
    let signing = |name| results.signature(name).map(|row| row.sign.median());
    let verifying = |name| results.signature(name).map(|row| row.verify.median());
    let ratio = |claim, figure, claimed| Test { claim, figure, unit: "×", claimed };
    vec![
        ratio(
            "A key exchange costs the sum of its three primitives",
            "The PQ-NTOR recipe's time over that sum",
            0.8..=1.25,
        )
        .judge(
            over(results.handshake.whole_us(RECIPE), Some(results.handshake.estimate_us())),
            "Hashing adds little. The sum leaves out authentication, though: a handshake that \
             proves who the relay is takes five operations, not three.",
        ),
        ratio(
            "ML-KEM-512 exchanges a key faster than X25519",
            "Its time over X25519's",
            at_most(1.0),
        )
        .judge(
            beside_x25519(ML_KEM_512),
            "Both are summed over key generation, encapsulation and decapsulation, as the paper \
             does for its x86-64 client.",
        ),
        ratio("ML-KEM-768 is slower than X25519", "Its time over X25519's", at_least(1.0)).judge(
            beside_x25519("ML-KEM-768"),
            "For its Raspberry Pis the paper sets three ML-KEM operations against a single X25519 \
             agreement. A whole exchange takes two agreements and two keys.",
        ),
        ratio("sntrup761 is 6 to 50 times slower than X25519", "Its time over X25519's", 6.0..=50.0)
            .judge(
                beside_x25519("sntrup761"),
                "Most of it is key generation, for which liboqs has vector code only on x86-64.",
            ),
        ratio(
            "Of the post-quantum schemes, Falcon-512 signs fastest",
            "Its time over ML-DSA-44's",
            at_most(1.0),
        )
        .judge(
            over(signing("Falcon-512"), signing("ML-DSA-44")),
            "The paper measured this on ARM. The order depends on which of the two has vector \
             code for the CPU, and ML-DSA gains the most from AVX2.",
        ),
        ratio("Falcon-512 verifies faster than RSA-2048", "Its time over RSA's", at_most(1.0)).judge(
            over(verifying("Falcon-512"), verifying("RSA-2048")),
            "RSA's time is that of wide multiplications, which a Raspberry Pi does slowly and a \
             server's CPU quickly. Each time includes decoding the public key.",
        ),
    ]
}
