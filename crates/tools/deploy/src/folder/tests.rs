use std::os::unix::fs::PermissionsExt;

use pqntor_authority::AllowedRelay;
use pqntor_torrc::Config;

use super::*;

fn example(changes: &[(&str, &str)]) -> Inventory {
    let change = |text: String, (old, new): &(&str, &str)| text.replacen(old, new, 1);
    Inventory::parse("net", &changes.iter().fold(Inventory::EXAMPLE.into(), change)).unwrap()
}

fn identities(written: &Written) -> Vec<Ids> {
    written.hosts.iter().filter_map(|host| Some(host.relay?.ids)).collect()
}

#[test]
fn a_folder_follows_its_inventory_and_keeps_its_keys() {
    let dir = tempfile::tempdir().unwrap();
    let path = |file: &str| dir.path().join("hosts").join(file);
    let config = |file: &str| Config::load(&path(file)).unwrap();
    let first = write(&example(&[]), dir.path()).unwrap();
    assert_eq!(first.warnings, [""; 0]);
    let ids = identities(&first);
    let admitted: Vec<_> = ids[1..].iter().map(|ids| AllowedRelay::Pq(ids.pq)).collect();
    assert_eq!(config("panel/relay.torrc").allowed_relays, admitted);
    assert_eq!(config("panel/client.torrc").authorities[0].pq_id, Some(ids[0].pq));
    assert_eq!(path("exit1/keys/identity").metadata().unwrap().permissions().mode(), 0o100_600);
    assert!(!path("exit1/keys/authority").exists());

    let second = example(&[
        ("testing = true", "exit_to = [\"192.168.9.0/24:80\"]"),
        ("\"client\", ", ""),
        ("\"guard1\"", "\"Guard1\""),
        ("[\"exit\"]", "[\"exit\"]\nrelay_torrc = [\"ExitPolicy accept *:22\"]"),
        ("\"exit2\"", "\"exit3\""),
    ]);
    let second = write(&second, dir.path()).unwrap();
    assert_eq!(identities(&second)[..6], ids[..6]);
    let is_new: Vec<_> = second.hosts.iter().map(|host| host.relay.unwrap().is_new).collect();
    assert_eq!(is_new, [false, false, false, false, false, false, true]);
    assert_eq!(second.retired, [path("exit2")]);
    assert!(path("exit2/keys/identity").exists() && !path("panel/client.torrc").exists());
    assert!(!config("panel/relay.torrc").allowed_relays.contains(&admitted[5]));
    assert!(config("guard1/relay.torrc").extend_allow_private_addresses);

    let policy = config("exit1/relay.torrc").exit_policy;
    let allows = |address: &str| policy.allows(address.parse().unwrap());
    assert!(["192.168.5.10:8080", "192.168.9.9:80", "203.0.113.1:22"].into_iter().all(allows));
    assert!(!["192.168.5.10:22", "127.0.0.1:9052", "203.0.113.1:25"].into_iter().any(allows));
    assert!(!config("middle1/relay.torrc").exit_policy.may_allow_port(80));
}

#[test]
fn an_onion_service_keeps_its_address_and_offers_the_origin_unless_it_names_ports() {
    let dir = tempfile::tempdir().unwrap();
    let torrc = || fs::read_to_string(dir.path().join("hosts/guard1/service.torrc")).unwrap();
    let with = |roles| write(&example(&[("[\"guard\"]", roles)]), dir.path());

    let first = with("[\"guard\", \"service\"]").unwrap();
    assert_eq!(first.warnings, [""; 0]);
    assert_eq!(first.hosts[1].units, ["pqntor-relay.service", "pqntor-service.service"]);
    assert!(torrc().ends_with("\nHiddenServicePort 80 192.168.5.10:8080\n"));

    let second = with("[\"guard\", \"service\"]\nservice_ports = [\"22\"]").unwrap();
    let [first, second] = [first, second].map(|written| written.hosts[1].onion.unwrap());
    assert_eq!((first.address, first.is_new, second.is_new), (second.address, true, false));
    assert!(torrc().ends_with("\nHiddenServicePort 22\n") && !torrc().contains("8080"));

    let error = with("[\"guard\", \"service\"]\nservice_ports = [\"http\"]").unwrap_err();
    assert!(error.to_string().starts_with("net:20: HiddenServicePort: "), "{error}");
}

#[test]
fn a_faulty_setting_is_blamed_on_its_line_and_nothing_is_written() {
    let dir = tempfile::tempdir().unwrap();
    for (line, expected) in [
        ("torrc = [\"NumCPUz 2\"]", "net:9: unknown option \"NumCPUz\"; did you mean NumCPUs?"),
        ("torrc = [\"datadirectory /x\"]", "net:9: datadirectory follows from the inventory's"),
        ("exit_to = [\"10.0.0.0/33:80\"]", "net:9: ExitPolicy: "),
        ("metrics_from = [\"prometheus\"]", "net:9: MetricsPortPolicy: "),
        ("suite = \"unauth512\"", "net: unauth512 authenticates no relay"),
    ] {
        let error = write(&example(&[("testing = true", line)]), dir.path()).unwrap_err();
        assert!(error.to_string().starts_with(expected), "{error}");
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_file_of_the_users_is_not_replaced() {
    let dir = tempfile::tempdir().unwrap();
    let playbook = dir.path().join("playbook.yml");
    fs::write(&playbook, "- hosts: web\n").unwrap();
    assert!(matches!(write(&example(&[]), dir.path()), Err(Error::Invalid(_))));
    assert_eq!(fs::read_to_string(playbook).unwrap(), "- hosts: web\n");
}

#[test]
fn only_a_low_port_earns_a_capability() {
    let inventory = example(&[("testing = true", "ports.or = 443")]);
    let unit = |service: Service| service.unit(&inventory, &inventory.hosts()[0]);
    assert!(unit(Service::Relay).contains("\nAmbientCapabilities=CAP_NET_BIND_SERVICE\n"));
    assert!(unit(Service::Client).contains("\nCapabilityBoundingSet=\n"));
}
