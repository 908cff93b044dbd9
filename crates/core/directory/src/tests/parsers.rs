//! Damaged documents never panic a parser, and never verify with another meaning.

use pqntor_identity::RsaId;
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

static LISTINGS: LazyLock<[Listing; 2]> = LazyLock::new(|| [1, 2].map(|n| NODES[n].listing()));
static CERTIFICATE: LazyLock<Certificate> = LazyLock::new(|| NODES[0].certificate());
static CONSENSUSES: LazyLock<[(Flavor, String); 2]> = LazyLock::new(|| {
    [Flavor::Microdesc, Flavor::Ns]
        .map(|flavor| (flavor, NODES[0].consensus(flavor, NOW, &*LISTINGS)))
});

#[derive(Clone, Debug)]
enum Damage {
    Replace(Index, String),
    ReplaceWord(Index, Index, String),
    Cut(Index),
    DropLine(Index),
    CopyLine(Index, Index),
}

impl Damage {
    fn any() -> impl Strategy<Value = Self> {
        let junk = || r"[ -~\n\x00é]{0,3}|-?[0-9]{1,21}|9999-12-31";
        prop_oneof![
            (any::<Index>(), junk()).prop_map(|(at, with)| Self::Replace(at, with)),
            (any::<[Index; 2]>(), junk())
                .prop_map(|([line, word], with)| Self::ReplaceWord(line, word, with)),
            any::<Index>().prop_map(Self::Cut),
            any::<Index>().prop_map(Self::DropLine),
            any::<[Index; 2]>().prop_map(|[from, to]| Self::CopyLine(from, to)),
        ]
    }

    /// Lines are picked among those with a space, which leaves out the bulk of base64.
    fn apply(&self, text: &str) -> String {
        let mut lines: Vec<String> = text.lines().map(Into::into).collect();
        let wordy: Vec<_> = (0..lines.len()).filter(|line| lines[*line].contains(' ')).collect();
        match self {
            Self::Replace(at, with) => {
                let at = at.index(text.len());
                return [&text[..at], with, &text[at + 1..]].concat();
            }
            Self::Cut(at) => return text[..at.index(text.len())].into(),
            Self::ReplaceWord(line, word, with) => {
                let line = &mut lines[*line.get(&wordy)];
                let mut words: Vec<_> = line.split(' ').collect();
                *word.get_mut(&mut words) = with;
                *line = words.join(" ");
            }
            Self::DropLine(line) => drop(lines.remove(*line.get(&wordy))),
            Self::CopyLine(from, to) => {
                lines.insert(*to.get(&wordy), lines[*from.get(&wordy)].clone())
            }
        }
        lines.join("\n") + "\n"
    }
}

fn query() -> impl Strategy<Value = Query> {
    use prop::collection::btree_set as set;
    let id = || any::<[u8; 20]>().prop_map(RsaId);
    let name = (id(), id()).prop_map(|(identity, signing)| KeyName { identity, signing });
    prop_oneof![
        prop::sample::select(vec![
            Query::Consensus(Flavor::Ns),
            Query::Consensus(Flavor::Microdesc),
            Query::AllCertificates,
            Query::AllMicrodescriptors,
            Query::AllDescriptors,
        ]),
        set(name, 1..4).prop_map(|it| Query::Certificates(Vec::from_iter(it))),
        set(id(), 1..4).prop_map(|it| Query::CertificatesOf(Vec::from_iter(it))),
        set(any::<[u8; 32]>(), 1..4).prop_map(|it| Query::Microdescriptors(Vec::from_iter(it))),
        set(any::<[u8; 20]>(), 1..4).prop_map(|it| Query::Descriptors(Vec::from_iter(it))),
        set(id(), 1..4).prop_map(|it| Query::DescriptorsOf(Vec::from_iter(it))),
    ]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_descriptor_verifies_only_with_its_signed_part_intact(damage in Damage::any()) {
        let genuine = LISTINGS[0].descriptor.text();
        let text = damage.apply(genuine);
        if UnverifiedDescriptor::parse(&text).and_then(UnverifiedDescriptor::verify).is_ok() {
            prop_assert!(text.starts_with(before(genuine, "router-signature")));
        }
    }

    #[test]
    fn a_certificate_verifies_only_with_its_signed_part_intact(damage in Damage::any()) {
        let text = damage.apply(CERTIFICATE.text());
        if UnverifiedCertificate::parse(&text).and_then(UnverifiedCertificate::verify).is_ok() {
            prop_assert!(text.starts_with(before(CERTIFICATE.text(), "dir-key-certification")));
        }
    }

    #[test]
    fn a_consensus_verifies_only_with_its_signed_part_intact(which in 0..2usize, damage in Damage::any()) {
        let (flavor, genuine) = &CONSENSUSES[which];
        let text = damage.apply(genuine);
        let parsed = UnverifiedConsensus::parse(&text, *flavor);
        if parsed.and_then(|parsed| parsed.verify(&NODES[0].trust(), &[&CERTIFICATE])).is_ok() {
            prop_assert!(text.starts_with(before(genuine, "directory-signature")));
        }
    }

    #[test]
    fn a_microdescriptor_keeps_its_name_only_if_it_is_intact(damage in Damage::any()) {
        let genuine = &LISTINGS[0].microdescriptor;
        let text = damage.apply(genuine.text());
        if let Ok(parsed) = Microdescriptor::parse(&text) {
            prop_assert_eq!(parsed.digest == genuine.digest, text == genuine.text());
        }
    }

    #[test]
    fn a_query_survives_its_path_and_a_damaged_path_means_one_thing(
        query in query(),
        at in any::<Index>(),
        junk in "[/+é.0Z-]{0,2}",
    ) {
        let (mut path, server) = (query.path(), RsaId([1; 20]));
        prop_assert_eq!(Query::from_path(&path, server), Some(query));
        path.insert_str(at.index(path.len()), &junk);
        if let Some(other) = Query::from_path(&path, server) {
            prop_assert_eq!(Query::from_path(&other.path(), server), Some(other));
        }
    }

    #[test]
    fn protocols_survive_printing(text in r"([A-Z][a-z]{0,3}=([0-6]?[0-9](-[0-6]?[0-9])?,?){0,3} ){0,3}") {
        if let Ok(protocols) = text.parse::<Protocols>() {
            prop_assert_eq!(protocols.to_string().parse::<Protocols>().unwrap(), protocols);
        }
    }
}

#[test]
fn a_document_over_its_limit_is_refused_unread() {
    let padded = format!("router {}\n", "x".repeat(MAX_DESCRIPTOR_LEN));
    assert!(UnverifiedDescriptor::parse(&padded).unwrap_err().to_string().contains("over 20000"));
    let (flavor, text) = &CONSENSUSES[0];
    let signature = &text[before(text, "directory-signature").len()..];
    let error = UnverifiedConsensus::parse(&(text.clone() + &signature.repeat(64)), *flavor);
    assert!(error.unwrap_err().to_string().contains("over 64 signatures"));
}

#[test]
fn a_repeated_name_in_a_path_counts_once() {
    let id = RsaId([1; 20]);
    let path = Query::DescriptorsOf(vec![id; 600]).path();
    assert_eq!(Query::from_path(&path, id), Some(Query::DescriptorsOf(vec![id])));
}
