//! The options of onion services.

use super::*;

const WEB: &str = "HiddenServiceDir /srv/web\nHiddenServicePort 80 8080\n";

#[test]
fn each_option_belongs_to_the_folder_above_it() {
    let config = config(&format!(
        "{WEB}HiddenServiceVersion 3\nSocksPort 0\nhiddenserviceport 443\tunix:/run/web\n\
         HiddenServiceDir /srv/ssh\nHiddenServicePQOnly 1\nHiddenServicePort 22\n\
         HiddenServiceNumIntroductionPoints 5\nHiddenServiceMaxStreams 9"
    ));
    let seen = config.services.iter().map(|service| {
        let (folder, it) = (service.folder.display(), &service.options);
        format!("{folder} {} {} {} {}", it.ports.len(), it.is_pq_only, it.points, it.max_streams)
    });
    assert_eq!(seen.collect::<Vec<_>>(), ["/srv/web 2 false 3 0", "/srv/ssh 1 true 5 9"]);
    assert_eq!(config.warnings, [""; 0]);
    assert_eq!(Config::parse(&config.full_text()).unwrap().services, config.services);
}

#[test]
fn a_faulty_service_is_refused_with_the_remedy() {
    assert!(refusal("HiddenServicePort 80").contains("needs a HiddenServiceDir line above it"));
    for (lines, words) in [
        ("HiddenServiceDir /srv/other", "has no port"),
        ("HiddenServiceDir\nHiddenServicePort 22", "needs the path"),
        ("HiddenServiceDir /srv/web/\nHiddenServicePort 22", "an earlier service has this folder"),
        ("HiddenServicePort 80 web", "give PORT, HOST:PORT or unix:PATH"),
        ("HiddenServiceVersion 2", "only 3"),
        ("HiddenServiceNumIntroductionPoints 2", "expected 3 to 20"),
        ("HiddenServiceEnableIntroDoSDefense 1\nHiddenServiceEnableIntroDoSBurstPerSec 1", "below"),
        ("HiddenServicePoWDefensesEnabled 1", "HiddenServicePoWDefensesEnabled is a tor option"),
        ("HiddenServiceExportCircuitID haproxy", "HiddenServiceExportCircuitID is a tor option"),
        ("PublishHidServDescriptors 0", "cannot turn"),
    ] {
        let refusal = refusal(&format!("{WEB}{lines}"));
        assert!(refusal.contains(words) && !refusal.contains("; and "), "{refusal}");
    }
}

#[test]
fn a_line_that_does_nothing_is_named() {
    for (lines, words) in [
        ("HiddenServiceMaxStreams 1\nHiddenServiceMaxStreams 2", "more than once"),
        ("HiddenServiceEnableIntroDoSRatePerSec 5", "no effect without"),
        ("HiddenServicePort", "the line is skipped"),
    ] {
        let warnings = config(&format!("{WEB}{lines}")).warnings;
        assert!(matches!(&warnings[..], [it] if it.contains(words)), "{warnings:?}");
    }
}

#[test]
fn giving_up_anonymity_takes_both_options_and_no_socks_port() {
    let (single, open) = ("HiddenServiceSingleHopMode 1\n", "HiddenServiceNonAnonymousMode 1\n");
    assert!(refusal(&format!("SocksPort 0\n{single}")).contains("set both"));
    assert!(refusal(&format!("SocksPort 0\n{open}")).contains("set both"));
    assert!(refusal(&format!("{single}{open}")).contains("SocksPort 0"));
    let settings = config(&format!("SocksPort 0\n{single}{open}")).service_settings();
    assert_eq!(settings.mode, pqntor_service::Mode::SingleOnion);
}

#[test]
fn a_change_to_any_of_them_replaces_all_services() {
    let change = |lines: &[(&str, &str)]| {
        let lines: Vec<_> =
            lines.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        config(&format!("{WEB}HiddenServicePQOnly 1")).with(&lines).unwrap().services
    };
    let services = change(&[("HiddenServiceDir", "/srv/ssh"), ("HiddenServicePort", "22")]);
    assert!(
        matches!(&services[..], [it] if it.folder == Path::new("/srv/ssh") && !it.options.is_pq_only)
    );
    assert_eq!(change(&[("HiddenServiceDir", "")]), []);
    assert_eq!(change(&[("PQSuite", "pq512")]).len(), 1);
}

#[test]
fn a_relay_with_a_service_builds_circuits() {
    let relay = "Address 198.51.100.7\nORPort 9001\n";
    assert!(!config(relay).is_client() && config(&format!("{relay}{WEB}")).is_client());
}
